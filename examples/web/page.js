// Every element is built with textContent, so a model's names never become markup.
const byId = id => document.getElementById(id);
const worker = new Worker("worker.js");
let model = null;
let chosen = [];  // Pairs of a path and a file.
let turn = 0;

function add(parent, tag, text = "", properties = {}) {
  return Object.assign(parent.appendChild(document.createElement(tag)), { textContent: text }, properties);
}

function fill(id, items, addItem) {
  byId(id).replaceChildren();
  byId(id).closest("section").hidden = !items?.length;
  for (const item of items ?? []) addItem(byId(id), item);
}

const fields = () => [...byId("sizes").querySelectorAll("input")];

// `kind` is "shapes" for an input, or "dims" for a named size.
function offerSize(kind, name, value) {
  if (fields().some(field => field.dataset.kind === kind && field.name === name)) return;
  const label = add(byId("sizes"), "label", `${kind === "dims" ? "Size" : "Shape of"} ${name}`);
  const pattern = kind === "dims" ? "\\s*\\d{1,9}\\s*" : "\\s*(\\d{1,9}|\\?)(\\s*[,x]\\s*(\\d{1,9}|\\?))*\\s*";
  add(label, "input", "", { name, value, pattern, title: "Numbers with commas between them; ? leaves one open", defaultValue: value }).dataset.kind = kind;
}

const NUMBER = "\\s*-?(\\d{1,9}\\.?\\d*|\\.\\d+)\\s*";
for (const id of ["mean", "std"]) Object.assign(byId(id), { pattern: `${NUMBER}(,${NUMBER},${NUMBER})?`, title: "One number, or R,G,B, for pixels from 0 to 255" });

// Shows the fields that the task has, and gives their values.
function taskFields() {
  for (const label of document.querySelectorAll("[data-tasks]")) {
    label.hidden = label.firstElementChild.disabled = !label.dataset.tasks.includes(byId("task").value);
  }
  const textOf = id => byId(id).disabled ? "" : byId(id).value.trim();
  const form = { task: Number(textOf("task")) };
  for (const id of ["scores", "pooling", "head"]) form[id] = textOf(id) ? Number(textOf(id)) : null;
  for (const id of ["mean", "std"]) form[id] = textOf(id) ? textOf(id).split(",").map(Number) : [];
  // No path of a chosen file begins with a slash.
  if (textOf("labels")) form.labels = `/${byId("labels").files[0].name}`;
  return form;
}

let sent = [];  // What the worker has.
function convert() {
  const task = taskFields();
  if (!model || !byId("options").reportValidity()) return;
  const all = task.labels ? [...chosen, [task.labels, byId("labels").files[0]]] : chosen;
  const files = all.length === sent.length && all.every(([, file], i) => file === sent[i][1]) ? null : all;
  sent = all;
  const form = { ...task, shapes: Object.create(null), dims: Object.create(null) };
  for (const id of ["selfCheck", "narrowsInputs", "bgr"]) form[id] = byId(id).checked;
  for (const id of ["layout", "target", "quantize"]) form[id] = Number(byId(id).value);
  form.outputs = byId("kept").value.split(",").map(name => name.trim()).filter(Boolean);
  // An untouched field may be that of an input which a task has added.
  for (const field of fields().filter(field => field.value.trim() && field.value !== field.defaultValue)) {
    const sizes = field.value.split(/[,x]/).map(size => size.trim() === "?" ? -1 : Number(size));
    form[field.dataset.kind][field.name] = field.dataset.kind === "dims" ? sizes[0] : sizes;
  }
  byId("status").textContent = `Converting ${model}…`;
  byId("download").hidden = true;
  worker.postMessage({ name: model, form, files, turn: ++turn });
}

function take(list) {
  const files = [...list].map(file => [file.webkitRelativePath || file.name, file]);
  if (!files.length) return;
  const withName = pattern => files.find(([, file]) => pattern.test(file.name));
  [model] = withName(/^model\.onnx$/) ?? withName(/\.onnx$/i) ?? files[0];
  // A folder may have the weights in other forms too.
  const isOtherForm = path => /\/(\.git\/|(pytorch_model\.bin|model\.safetensors)$|.*\.(onnx|pt|h5|msgpack|ot)$)/i.test(path);
  chosen = files.filter(([path]) => path === model || !isOtherForm(path));
  byId("sizes").replaceChildren();
  convert();
}

const spelt = shape => shape.map(size => size < 0 ? "?" : size).join(",");

function addPort(table, port) {
  const row = add(table, "tr");
  for (const text of [port.name, port.type, `[${spelt(port.shape)}]`, port.isMoved ? "channels last" : ""]) add(row, "td", text);
}

worker.onerror = () => { byId("status").textContent = "The converter did not load. Serve this page over HTTP."; };
worker.onmessage = ({ data: result }) => {
  if (result.turn !== turn) return;
  for (const id of ["errors", "warnings"]) fill(id, result[id], (list, text) => add(list, "li", text));
  const additions = [...result.sources ?? [], ...result.additions?.split("\n").filter(Boolean) ?? []];
  fill("additions", additions, (list, text) => add(list, "li", text));
  for (const id of ["inputs", "outputs"]) fill(id, result[id], addPort);
  fill("operators", result.operators?.sort((a, b) => b[1] - a[1]), (list, [name, count]) => add(list, "li", `${count} ${name}`));
  for (const { name, shape, isMoved } of result.inputs ?? []) {
    if (shape.includes(-1)) offerSize("shapes", name, spelt(isMoved ? [shape[0], shape.at(-1), ...shape.slice(1, -1)] : shape));
  }
  for (const message of result.errors) {
    for (const [, name] of message.matchAll(/--dim (\S+)=N/g)) offerSize("dims", name, "");
    for (const [, name] of message.matchAll(/--shape (\S+):/g)) offerSize("shapes", name, "");
  }
  if (result.errors.length) {
    byId("status").textContent = `${model} was refused.`;
    return;
  }
  const link = byId("download");
  URL.revokeObjectURL(link.href);
  Object.assign(link, { href: URL.createObjectURL(result.file), download: `${model.replace(/\/.*|\.onnx$/i, "")}.tflite`, hidden: false });
  link.textContent = `Download ${link.download}`;
  const { verdict, checked, operators, reason } = result.selfCheck;
  const extent = verdict === "partly" ? `, ${checked} of ${operators} operators` : "";
  byId("status").textContent = `${model} became ${result.file.size.toLocaleString("en")} bytes. Self-check: ${verdict}${extent}${reason && `; ${reason}`}.`;
};

taskFields();
byId("files").onchange = byId("folder").onchange = event => take(event.target.files);
byId("options").onchange = () => convert();
byId("options").onsubmit = event => event.preventDefault();
document.ondragover = event => event.preventDefault();
document.ondrop = event => {
  event.preventDefault();
  take(event.dataTransfer.files);
};
