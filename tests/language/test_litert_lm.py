"""Files for LiteRT-LM, run there and held against ONNX Runtime's greedy tokens."""

import json

import numpy as np
import onnx
import pytest

from harness import TfliteFile, run
from harness.decoders import (
    DECODERS,
    HEAD_SIZE,
    POSITIONS,
    TOKENS,
    Decoder,
    decode,
    encode,
    export,
    tokenizer,
)
from harness.language import OnnxDecoder, chat, complete, engine, rendered_by_jinja

PROMPT = "A prompt that is longer than two chunks of sixteen"
TEMPLATE = """{{ bos_token }}{% for message in messages %}
    {% if loop.first and message['role'] != 'system' %}
<|turn|>system
Be brief.<|end|>
    {% endif %}
<|turn|>{{ message.get('name', message.role) + '\\n' + message['content'] | trim }}
    {%- if message.get('tool_calls') %}?{% endif %}<|end|>
{% endfor %}
{% if add_generation_prompt %}<|turn|>assistant
{% endif %}
"""
SETTINGS = {"bos_token": "<s>", "eos_token": {"content": "<|end|>"}}


def pack(model, *flags):
    path = model.with_name("chat.litertlm")
    done = run(model, "-o", path, *flags)
    assert done.returncode == 0, done.stderr
    assert f"{path.stat().st_size} bytes" in done.stdout
    return path


def greedy(model, text, count, stop=(2,)):
    return decode(OnnxDecoder(str(model), HEAD_SIZE).greedy(encode(text), count, stop))


@pytest.mark.parametrize("flags", [(), ("--kv-cache", 64, "--prefill-length", 16)])
@pytest.mark.parametrize("name", DECODERS)
def test_greedy_tokens_are_those_of_onnx_runtime(tmp_path, name, flags):
    model = export(tmp_path, DECODERS[name].build())
    path = pack(model, *flags)
    for prompt in ("x", PROMPT):
        expected = greedy(model, prompt, 12)
        assert len(expected) > 1
        assert complete(path, prompt, 12) == expected


@pytest.mark.parametrize("name", DECODERS)
def test_values_lie_with_their_time_last_and_are_read_so(tmp_path, name):
    data = pack(export(tmp_path, DECODERS[name].build()), "--kv-cache", 80).read_bytes()
    file = TfliteFile(data[data.index(b"TFL3") - 4 :])
    assert file.shape("kv_cache_k_1")[2:] == [96, HEAD_SIZE]
    assert file.shape("kv_cache_v_1")[2:] == [HEAD_SIZE, 96]
    decode_step = file.model.subgraphs[0]
    sizes = [np.prod(decode_step.tensors[op.outputs[0]].shape) for op in decode_step.operators]
    # The four writes are all that gives a tensor as large as a cache.
    assert sum(size >= np.prod(file.shape("kv_cache_v_1")) for size in sizes) == 4


@pytest.mark.parametrize("positions", [POSITIONS - 60, POSITIONS])
def test_a_prompt_may_nearly_fill_the_cache(tmp_path, positions):
    model = export(tmp_path, DECODERS["gpt2"].build())
    prompt = (PROMPT * 4)[: positions - 3]
    path = pack(model, "--kv-cache", positions, "--prefill-length", 48)
    assert complete(path, prompt, 2) == greedy(model, prompt, 2)


def stops_soon(model):
    """Puts <|end|> in the place of a common token, so that replies end by themselves."""
    proto = onnx.load(model)
    head = proto.graph.initializer[-1]
    weights = onnx.numpy_helper.to_array(head).copy()
    weights[:, TOKENS.index("<|end|>")] = 1.1 * weights[:, TOKENS.index("0")]
    head.CopyFrom(onnx.numpy_helper.from_array(weights, head.name))
    onnx.save(proto, model)


@pytest.mark.parametrize(
    "files",
    [
        {"chat_template_jinja": TEMPLATE},
        {"chat_template_jinja": "\ufeff" + TEMPLATE.replace("\n", "\r\n")},
        {"chat_template_json": {"chat_template": TEMPLATE}},
        {"tokenizer_config_json": SETTINGS | {"chat_template": TEMPLATE}},
        {
            "tokenizer_config_json": SETTINGS
            | {
                "chat_template": [
                    {"name": "tools", "template": "?"},
                    {"name": "default", "template": TEMPLATE},
                ]
            }
        },
    ],
)
def test_each_turn_sees_what_the_template_gives(tmp_path, files):
    model = export(tmp_path, Decoder().build(), **{"tokenizer_config_json": SETTINGS} | files)
    stops_soon(model)
    questions, messages = ["Hi", "It's 'me'", "Bye"], []
    for question in questions:
        messages.append({"role": "user", "content": question})
        text = rendered_by_jinja(TEMPLATE, messages, bos_token="<s>")
        reply = greedy(model, text, 16, stop=(2, 4))
        assert 0 < len(encode(reply)) < 16 and reply == reply.strip()
        messages.append({"role": "assistant", "content": reply})
    assert chat(pack(model), questions, 16) == [message["content"] for message in messages[1::2]]


def fed_after(folder, template, reply, turn):
    """What the model gets for a turn that follows its reply. <|end|> and </s> stop it."""
    says = {"type": "Replace", "pattern": {"Regex": ".+"}, "content": reply}
    files = {
        "tokenizer_json": tokenizer(decoder=says),
        "tokenizer_config_json": SETTINGS | {"chat_template": template},
    }
    path = pack(export(folder, Decoder().build(), **files))
    with engine(path) as running, running.create_conversation(max_output_tokens=1) as talk:
        talk.send_message("Hi")
        text = talk.render_message_to_string(turn)
        talk.send_message(turn)
        return text


@pytest.mark.parametrize("reply", ["Yes", "e", " Yes \n", ""])
@pytest.mark.parametrize(
    ("closing", "fed"),
    [
        ("<|end|>.<|end|>", ".<|end|><user>Bye<|end|>.<|end|>"),
        ("!</s><|end|>", "<|end|><user>Bye!</s><|end|>"),
        ("<over>", "<over><user>Bye<over>"),
        ("{{ eos_token if m.role == 'user' else ';' }}", ";<user>Bye<|end|>"),
        (";{{ eos_token if loop.last and not add_generation_prompt }}", ";<user>Bye;"),
    ],
)
def test_a_turn_is_fed_from_where_the_model_stopped(tmp_path, closing, fed, reply):
    template = "{% for m in messages %}<{{ m.role }}>{{ m.content | trim }}" + closing
    assert fed_after(tmp_path, template + "{% endfor %}", reply, "Bye") == fed


def test_a_template_may_leave_the_replies_out(tmp_path):
    template = "{% for m in messages if m.role == 'user' %}{{ m.content }}<|end|>{% endfor %}"
    assert fed_after(tmp_path, template, "Yes", "Bye") == "Bye<|end|>"


KEEPS_THOUGHTS_FOR_TOOLS = """{% set last = messages[-1] %}
{% set keeps = last.role != 'user' or '<tool_response>' in last.content %}
{% for m in messages %}OPENING{{ m.content if keeps else m.content.split('</think>')[-1] }}CLOSING
{%- endfor %}{{ '>' if add_generation_prompt }}"""
ENDED = KEEPS_THOUGHTS_FOR_TOOLS.replace("OPENING", "<{{ m.role }}>").replace("CLOSING", "<|end|>;")
# The model stops by opening the next turn, with one token for a tool and another for the user.
OPENED = KEEPS_THOUGHTS_FOR_TOOLS.replace(
    "OPENING", "{{ {'user': '<|end|>', 'tool': '</s>'}[m.role] }}:"
).replace("CLOSING", "")
THOUGHTFUL = "<think>hm</think>Yes"
RESPONSE = {"role": "tool", "content": [{"type": "tool_response", "name": "f", "response": "sun"}]}


@pytest.mark.parametrize(
    ("template", "turn", "fed"),
    [
        (ENDED, "Bye", ";<user>Bye<|end|>;>"),
        (ENDED, RESPONSE, ";<tool>sun<|end|>;>"),
        (ENDED, "<tool_response>sun", ";<user><tool_response>sun<|end|>;>"),
        (OPENED, "Bye", ":Bye>"),
        (OPENED, RESPONSE, ":sun>"),
    ],
    ids=range(5),
)
def test_a_tools_response_may_follow_a_reply_with_thoughts(tmp_path, template, turn, fed):
    assert fed_after(tmp_path, template, THOUGHTFUL, turn) == fed


@pytest.mark.parametrize("template", [ENDED, OPENED], ids=["ended", "opened"])
def test_a_given_call_keeps_its_thoughts(tmp_path, template):
    call = {"type": "function", "function": {"name": "f", "arguments": {}}}
    given = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": THOUGHTFUL, "tool_calls": [call]},
    ]
    settings = SETTINGS | {"chat_template": template}
    path = pack(export(tmp_path, Decoder().build(), tokenizer_config_json=settings))
    expected = rendered_by_jinja(template, [*given, {"role": "tool", "content": "sun"}])
    with engine(path) as running, running.create_conversation(messages=given) as talk:
        assert talk.render_message_to_string(RESPONSE) == expected


BETWEEN_TOKENS = "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}"


@pytest.mark.parametrize(
    ("files", "text"),
    [
        ({}, "<s>Hi</s>"),
        ({"generation_config_json": {"eos_token_id": [4]}}, "<s>Hi<|end|>"),
        ({"generation_config_json": {"eos_token_id": [4, 2]}}, "<s>Hi</s>"),
        ({"tokenizer_config_json": {"bos_token": None, "eos_token": "<|end|>"}}, "Hi<|end|>"),
    ],
)
def test_tokens_that_no_file_names_come_from_their_ids(tmp_path, files, text):
    config = {"bos_token_id": 1, "eos_token_id": 2, "max_position_embeddings": POSITIONS}
    usual = {"chat_template_jinja": BETWEEN_TOKENS, "config_json": config}
    path = pack(export(tmp_path, Decoder().build(), **usual | files))
    with engine(path) as running, running.create_conversation() as talk:
        assert talk.render_message_to_string("Hi") == text


def test_without_a_template_it_completes_text_after_the_start_token(tmp_path):
    start = {"SpecialToken": {"id": "<s>", "type_id": 0}}
    text = {"Sequence": {"id": "A", "type_id": 0}}
    processor = {
        "type": "TemplateProcessing",
        "single": [start, text],
        "pair": [start, text, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}},
    }
    cut = {"max_length": 4, "strategy": "LongestFirst", "stride": 0}
    given = tokenizer(post_processor=processor, truncation=cut)
    model = export(tmp_path, Decoder().build(), tokenizer_json=given)
    assert chat(pack(model), [PROMPT], 10) == [greedy(model, "<s>" + PROMPT, 10)]


def test_the_files_may_lie_in_the_parent_folder(tmp_path):
    stops = {"model": {"eos_token_id": [2, 3], "context_length": POSITIONS}}
    model = export(tmp_path, Decoder().build(), config_json=None, genai_config_json=stops)
    (tmp_path / "onnx").mkdir()
    model = model.rename(tmp_path / "onnx" / "model.onnx")
    assert run(model, "--litertlm").returncode == 0
    with engine(model.with_suffix(".litertlm")) as running:
        assert running.eos_token_ids == [[2], [3]]


OWN = {"tokenizer_config_json": {"chat_template": "own"}}
OTHER = tokenizer(decoder=None)


@pytest.mark.parametrize(
    ("own", "parent", "text", "stops"),
    [
        (OWN, {}, "own", [2]),
        (OWN, {"tokenizer_json": None, "chat_template_json": "damaged"}, "own", [2]),
        ({}, {}, "parent's", [2]),
        ({}, {"tokenizer_json": OTHER}, "Hi", [2]),
        (OWN | {"config_json": {"n_positions": POSITIONS}}, {}, "own", [3, 2]),
        (OWN | {"tokenizer_json": None}, {}, "own", [2, 3]),
    ],
)
def test_the_models_own_folder_wins_over_its_parent(tmp_path, own, parent, text, stops):
    usual = {
        "chat_template_jinja": "parent's{# messages #}",
        "generation_config_json": {"eos_token_id": 3},
    }
    export(tmp_path, Decoder().build(), **usual | parent)
    path = pack(export(tmp_path / "onnx", Decoder().build(), **own))
    with engine(path) as running, running.create_conversation() as talk:
        assert talk.render_message_to_string("Hi") == text
        assert running.eos_token_ids == [[stop] for stop in stops]


def test_numbers_that_only_python_writes_are_read(tmp_path):
    odd = {"time_step_limit": [0.0, float("inf")], "low": -float("inf"), "loss": float("nan")}
    files = {
        "config_json": odd | {"eos_token_id": 3, "max_position_embeddings": float(POSITIONS)},
        "tokenizer_config_json": odd | {"chat_template": 'NaN \\" -Infinity'},
    }
    path = pack(export(tmp_path / "odd", Decoder().build(), **files))
    with engine(path) as running, running.create_conversation() as talk:
        assert talk.render_message_to_string("Hi") == 'NaN \\" -Infinity'
    files["config_json"] = {"eos_token_id": 3, "max_position_embeddings": POSITIONS}
    assert (
        path.read_bytes()
        == pack(export(tmp_path / "plain", Decoder().build(), **files)).read_bytes()
    )


WIDE = tokenizer(model={"type": "BPE", "vocab": {str(k): k for k in range(200)}, "merges": []})


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"tokenizer_json": None}, "tokenizer.json is missing"),
        ({"tokenizer_json": "version https://git-lfs"}, "tokenizer.json is no JSON"),
        ({"tokenizer_json": json.dumps(tokenizer()).encode("utf-16")}, "tokenizer.json is no JSON"),
        ({"tokenizer_json": {"model": 3}}, "tokenizer.json has no vocabulary"),
        ({"tokenizer_json": WIDE}, "tokenizer.json has 200 tokens, but the model only 96"),
        ({"config_json": None}, "generation_config.json is missing"),
        ({"config_json": '{"a":' * 100_000 + "1" + "}" * 100_000}, "config.json is no JSON"),
        ({"config_json": '{\n"a": 1,\n}\n'}, "config.json is no JSON object: line 3 is wrong"),
        ({"generation_config_json": {"eos_token_id": [2, 999]}}, "generation_config.json has"),
        ({"chat_template_jinja": TEMPLATE.encode("utf-16")}, "chat_template.jinja is not UTF-8"),
        ({"chat_template_jinja": TEMPLATE.encode("utf-16-le")}, "is not UTF-8"),
        ({"chat_template_jinja": TEMPLATE.encode() + "é".encode("latin-1")}, "is not UTF-8"),
        ({"chat_template_jinja": TEMPLATE.encode() + b"\xed\xa0\x80"}, "is not UTF-8"),
        ({"chat_template_jinja": BETWEEN_TOKENS}, "uses bos_token, which no file names"),
        (
            {
                "chat_template_jinja": BETWEEN_TOKENS,
                "config_json": {"bos_token_id": 1, "eos_token_id": [2, 4]},
            },
            "uses eos_token, which no file names",
        ),
        ({"chat_template_jinja": ""}, "chat_template.jinja is no chat template"),
        ({"tokenizer_config_json": {"chat_template": 3}}, "tokenizer_config.json has no chat_t"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_missing_or_unsuitable_file_is_named(tmp_path, files, cause):
    done = run(export(tmp_path, Decoder().build(), **files), "--litertlm")
    assert done.returncode == 1
    assert cause in done.stderr
    assert not list(tmp_path.glob("*.litertlm"))


def test_a_size_that_the_runtime_would_change_is_refused(tmp_path):
    model = export(tmp_path, Decoder().build())
    done = run(model, "--litertlm", "--kv-cache", 64, "--prefill-length", 13)
    assert done.returncode == 1
    assert "takes the prime 13 for a placeholder" in done.stderr
    assert complete(pack(model, "--kv-cache", 61), PROMPT, 8) == greedy(model, PROMPT, 8)
