// A minimum cut, by Dinic's algorithm.
#pragma once

#include "onnx2lite/support/numbers.hpp"
#include "onnx2lite/support/vector.hpp"

ONNX2LITE_DETAIL_BEGIN

class MinCut {
 public:
  static constexpr int kSource = 0;
  static constexpr int kSink = 1;
  static constexpr int64_t kUncuttable = kHuge;

  explicit MinCut(Arena& arena) : vertices_(arena), edges_(arena), stack_(arena) { clear(); }

  void clear() {
    edges_.clear();
    vertices_.clear();
    vertices_.resize(2);
  }

  int add_vertex() {
    vertices_.push_back({});
    return vertices_.size() - 1;
  }

  /// The cut costs `weight` more if `from` is on the source's side and `to` on the sink's.
  void add_edge(int from, int to, int64_t weight) {
    edges_.push_back({to, std::exchange(vertices_[from].first, edges_.size()), weight});
    edges_.push_back({from, std::exchange(vertices_[to].first, edges_.size()), 0});
  }

  /// Of equally good cuts it finds the one with the fewest vertices on the sink's side.
  void solve() {
    while (measure_distances()) saturate_shortest_paths();
  }

  bool is_with_sink(int vertex) const { return vertices_[vertex].distance >= 0; }

 private:
  struct Vertex {
    int first = -1;
    int untried = -1;
    int distance = -1;  ///< To the sink, along edges with capacity left.
  };

  /// The reverse of edge e is e ^ 1.
  struct Edge {
    int to;
    int next;
    int64_t capacity;  ///< What the flow so far has left.
  };

  bool measure_distances() {
    for (Vertex& vertex : vertices_) {
      vertex.distance = -1;
      vertex.untried = vertex.first;
    }
    vertices_[kSink].distance = 0;
    stack_.clear();
    stack_.push_back(kSink);
    for (int i = 0; i < stack_.size(); ++i) {
      const Vertex& vertex = vertices_[stack_[i]];
      for (int e = vertex.first; e >= 0; e = edges_[e].next) {
        if (edges_[e ^ 1].capacity == 0 || vertices_[edges_[e].to].distance >= 0) continue;
        vertices_[edges_[e].to].distance = vertex.distance + 1;
        stack_.push_back(edges_[e].to);
      }
    }
    return vertices_[kSource].distance >= 0;
  }

  void saturate_shortest_paths() {
    stack_.clear();
    while (true) {
      const int at = stack_.empty() ? kSource : edges_[stack_.back()].to;
      Vertex& vertex = vertices_[at];
      if (at == kSink) {
        int64_t flow = kUncuttable;
        for (const int e : stack_) flow = std::min(flow, edges_[e].capacity);
        for (const int e : stack_) {
          edges_[e].capacity -= flow;
          edges_[e ^ 1].capacity += flow;
        }
        stack_.clear();
      } else if (vertex.untried < 0) {
        if (stack_.empty()) return;
        vertex.distance = -2;  // A dead end.
        stack_.pop_back();
      } else if (const Edge& edge = edges_[vertex.untried];
                 edge.capacity > 0 && vertices_[edge.to].distance == vertex.distance - 1) {
        stack_.push_back(vertex.untried);
      } else {
        vertex.untried = edge.next;
      }
    }
  }

  Vector<Vertex> vertices_;
  Vector<Edge> edges_;
  Vector<int> stack_;
};

ONNX2LITE_DETAIL_END
