"""Chat templates, rendered by LiteRT-LM and held against Jinja as Transformers sets it up."""

import json
import re

import litert_lm
import pytest

from harness import run
from harness.decoders import Decoder, export
from harness.language import engine, rendered_by_jinja

TOKENS = {"bos_token": "<s>", "eos_token": "<|end|>", "pad_token": "<pad>"}
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": " a, b (c), d "},
    {"role": "assistant", "content": "<think>hm</think>\nIt's é"},
    {"role": "user", "content": "Hi"},
]
TOOL = {
    "type": "function",
    "function": {
        "name": "f",
        "description": 'Says "é" <b>',
        "parameters": {"z": [1, 2.5, 1e-7, None, True], "a": {}, "required": []},
    },
}


class Tool(litert_lm.Tool):
    def get_tool_description(self):
        return TOOL

    def execute(self, param):
        raise NotImplementedError


def pack(folder, template):
    settings = TOKENS | {"chat_template": template}
    return run(export(folder, Decoder().build(), tokenizer_config_json=settings), "--litertlm")


def rendered(folder, template, messages=MESSAGES, tools=None):
    done = pack(folder, template)
    assert done.returncode == 0, done.stderr
    with (
        engine(folder / "model.litertlm") as running,
        running.create_conversation(messages=messages[:-1], tools=tools) as talk,
    ):
        return talk.render_message_to_string(messages[-1])


NAMES = """{% set m = messages[1] %}{% set s = m.content %}{% set reply = messages[2].content %}
{% set numbers = [3, 1, 2] %}{% set nothing = none %}"""
EXPRESSIONS = {
    "syntax": r"""
        messages.0.role; [[1, 2]].0.1; dict(a=1 if s else 2, b='x' if not s); 'a' "b" 'c'
        1 < 3 < 2; 1 < 2 <= 2 != 3; 'a' in s; 'q' not in s; not s in ['a']; -numbers[0] | abs
        2 ** 3 // 3 % 2; 1_000 + 0x10 - +1.5e1; {'a': {'b': 1}}['a']; (1, 2) | length; () | length
        '\d \' \" \x41 \101 \u00e9 \U0001F600 \\ \/ \a }} %}'; s | trim if s is string else 0""",
    "printing": r"""
        true; None; missing; [1, 'a', "it's", none, False, {'k': ['\n"\'']}]; 1 == 1; 4 / 2
        'a' ~ true ~ none ~ missing; [true, none] | join('-'); nothing | string; true | upper
        1e-5; -1.25e-7; 1e16; 1.5e100; 0.0001; 123.0; '<' + '&' | safe + "'"; s | e; '"/' | e""",
    "formatting": r"""
        '<{}:{}>'.format(1, true); '{1}{0}{{}}{k}'.format('a', s, k=none); '%s!' % s
        '%s=%d' % ('a', 3); '%.1f' | format(0.25); ('%s' ~ '') % true; numbers[0] % 2
        2.5 | round; 0.125 | round(2); 3 | round; '7' | int + 1""",
    "numbers": r"""
        'abc' | int; '' | int; none | int; [] | int; 'x' | int(7); ' -3 ' | int; '+4' | int; '0' | int(7)
        '3.5' | int; '-.5' | int(7); '2.' | int; '1.2.3' | int; '.' | int(7); '1E3' | int; '25e-1' | int
        'e' | int(7); '1e' | int; '1e1.5' | int; '1_000' | int; '1_' | int; '1 2' | int; '--1' | int
        '9007199254740993' | int; -2.5 | int; true | int; '=' * -1; -2 * [1]; '=' * 2; 2 * [1]
        -2 * 3 * -1.5; 'a' * 0; 2 * 'ab' * 2""",
    "maps": r"""
        m.get('role'); m.get('name'); m.get('name', m.get('role')); m.get('x', {}).get('a, (b', 0)
        {'a': none}.get('a', 1); (m or {}).get('role').upper(); 'x.get(y)'; m['role'].title()
        {'b': 1, 'a': 2}.keys() | list; {'b': 1, 'a': 2}.values() | list; m.items() | length
        {'b': 1, 'A': 2} | dictsort | map('first') | list; missing | items | list""",
    "texts": r"""
        s.split(',', 1)[1]; s.split(',')[1]; s.split(','.strip())[-1].strip(); s.split()[:2]
        s.split(')')[0]; s.split(sep=', ', maxsplit=1); s.rsplit(', ', 1); s.rsplit(none, 1)[-1]
        s.split(',') | length; reply.splitlines(); s.partition(', ')[2]; s.partition('?')[0]
        s.strip(' d').lstrip('a').rstrip(','); s.strip()[0]; s.replace(',', ')'); '-'.join(['a', 'b'])
        s.replace(', ', '', 1); s.startswith(('x', ' a')); s.endswith('d' ~ ' '); s.startswith('x')
        reply.find('é'); s.find('?'); s.rfind(', '); s.count(','); numbers.count(1); s.isspace()
        reply.removeprefix('<think>'); reply.removesuffix(' é'); s.removesuffix('?')
        "it's a1b-c".title(); "it's a1b-c" | title; 'aB'.capitalize(); s | replace('a', 1)
        'a\n\nb\n' | indent; 'a\n\nb' | indent('> ', first=true, blank=true)""",
    "lists": r"""
        numbers[::-1]; [][::-1]; ''[::-1]; s[::-1]; numbers[2:0:-1]; numbers[-2::-2]; numbers[::2]
        numbers[1:-1]; numbers[:0]; numbers | sort; numbers | sort(reverse=true); numbers | max
        ['a', 'B'] | min; numbers | sum; [1, 1, 2] | unique | list; numbers | reverse | list
        messages | map(attribute='role') | join(','); messages | join(',', attribute='role')
        messages | selectattr('role', 'equalto', 'user') | list | length; numbers | batch(2) | list
        [none, 0] | reject('none') | list; [{'a': none}] | selectattr('a', 'none') | list
        missing | length; missing | first; m | last in m; range(2, -1, -1) | list""",
    "tests": r"""
        nothing is none; missing is none; missing is not  none; tools is none; tools is iterable
        documents is none; s is sequence; m is sequence; numbers[1:] is sequence; 1 is iterable
        true is number; 4 is divisibleby 2; false is sameas false; s is not string; 1 is in numbers
        missing | default(none); nothing | default(1); '' | d('x', true); 0 | default(1, boolean=true)
        bos_token ~ eos_token ~ pad_token; unk_token is defined""",
}


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("kind", EXPRESSIONS)
def test_an_expression_renders_as_in_transformers(tmp_path, kind):
    expressions = EXPRESSIONS[kind].strip().replace("\n", ";").split(";")
    template = NAMES + "".join(f"{{{{ {code} }}}}¶" for code in expressions)
    ours, theirs = rendered(tmp_path, template), rendered_by_jinja(template, MESSAGES, **TOKENS)
    assert dict(zip(expressions, ours.split("¶"), strict=False)) == dict(
        zip(expressions, theirs.split("¶"), strict=False)
    )


TEMPLATES = {
    "plain text": """Call config.get(key, 1) or a.split(",")[0].strip() if x is none. {# it's a.get( #}
        {% raw %}{{ m.get('a') }} {% generation %} d.items() {% endraw %} \\n ' " x.0
        {{ "s.startswith('a') and m.get(k)" }} is_appending_to_prefill {{ messages[-1].content }}""",
    "white space": "  {% if true %}\r\n a \u00a0\n {%- endif %} \n\t{# c #}\n b {#- c -#} \n c\n"
    "  {%+ if true +%}\n{{- 1 }}\n {{ 2 -}} \n{% endif %}  {% if true %}d{% endif %}\n"
    " {% raw %}\n e\n {% endraw %}\n{%- raw -%} f {%- endraw -%} g\n\n",
    "jumps": """{% for m in messages %}a{% if m.role == 'system' %}{% continue %}b{% endif %}
        {% for k in range(9) %}{% if k > 1 %}{% with j = k %}{{ j }}{% break %}{% endwith %}
        {% elif k %}{% continue %}{% endif %}{{ k }}{% endfor %}c
        {% if loop.index == 3 %}{% break %}{% endif %}{{ loop.index }}{% endfor %}d""",
    "scopes": """{% for m in messages %}[{{ last }}]{% set last = m.role %}{% endfor %}{{ last }}
        {% for k in [] %}{% else %}none{% endfor %}{% set a, b = 1, 2 %}{{ a + b }}
        {% for k, (v, w) in {'x': [1, 2]}.items() if v %}{{ k ~ w ~ loop.cycle(1, 2) }}{% endfor %}
        {% generation %}{% set a = 5 %}{{ a }}{% endgeneration %}{{ a }}
        {%- generation -%} b {%- endgeneration %}{{ one is defined or text is defined }}""",
    "loops": """{% for c in 'aé' %}{{ c ~ loop.last ~ loop.length ~ loop.revindex }}{% endfor %}
        {% for k in {'b': 1, 'a': 2} %}{{ k ~ loop.last }}{% endfor %}{% for k in missing %}?{% endfor %}""",
    "defaults": """{% set outer = 5 %}{% macro f(a, b=a, c=b ~ outer) %}{{ [a, b, c] }}{% endmacro %}
        {{ f(1) }}{{ f(1, none) }}{{ f(1, c=0) }}{% macro g() %}{{ caller(7) }}{% endmacro %}
        {% call(a, b=a + 1) g() %}{{ b }}{% endcall %}{% macro h() %}{{ caller() }}{% endmacro %}
        {% call h() %}{{ outer }}{% endcall %}""",
    "names that are set again": """{% macro f() %}{% set bos_token = bos_token ~ '!' %}
        {{ bos_token }}{% endmacro %}{{ f() }}{{ bos_token }}{% set a = 1 %}
        {% with a = 2, b = a %}{{ a }}{{ b }}{% endwith %}{{ a }}{% with %}{{ a }}{% endwith %}""",
    "names of the wrapper": """{{ [last, history, new, user, marked, probe, seen, whole, stops] }}""",
    "what Transformers fails on, with tools": """{% for m in messages %}{{ m.role }}
        {% if m.tool_calls %}{{ ids.append(m.arguments | from_json) }}{% endif %}{% endfor %}""",
    "blocks": """{% macro f(x, y=1 if true else 2) %}{{ x }}{{ y }}{{ g() }}{% endmacro %}
        {% macro g() %}{{ bos_token }}{{ true }}{% endmacro %}{{ f(none) }}{{ f(1, y='a') | length }}
        {% macro h() %}<{{ caller(7) }}>{% endmacro %}{% call(k) h() %}{{ k }}{% endcall %}
        {% set ns = namespace(a=1) %}{% set ns.a | trim | upper %} a {{ ns.a }} {% endset %}{{ ns.a }}
        {% filter indent(2) | trim %}a{% set b %}b{% endset %}{{ '\\n' ~ b }}{% endfilter %}
        {% for k in [[1, [2]], 3] recursive %}{{ loop(k) if k is iterable else k }}{% endfor %}""",
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_renders_as_in_transformers(tmp_path, name):
    expected = rendered_by_jinja(TEMPLATES[name], MESSAGES, **TOKENS)
    assert rendered(tmp_path, TEMPLATES[name]) == expected


def test_tools_and_their_responses_reach_the_template(tmp_path):
    template = """{{ tools | tojson }}{{ tools[0] | tojson(indent=4) }}{{ tools }}
        {{ tools | tojson(ensure_ascii=False, separators=(',', ':'), sort_keys=true) }}
        {% for m in messages %}{{ m.role }} {{ m.name }} {{ m.content }};{% endfor %}"""
    responses = {"f": {"a": 1}, "g": "text"}
    parts = [{"type": "tool_response", "name": k, "response": v} for k, v in responses.items()]
    turns = [
        {"role": "tool", "name": k, "content": v if isinstance(v, str) else json.dumps(v)}
        for k, v in responses.items()
    ]
    ours = rendered(tmp_path, template, [*MESSAGES, {"role": "tool", "content": parts}], [Tool()])
    assert ours == rendered_by_jinja(template, MESSAGES + turns, tools=[TOOL])


@pytest.mark.parametrize(
    ("content", "takes_text"),
    [
        ("{% for p in m.content %}{{ p['text'] if p['type'] == 'text' }}{% endfor %}", False),
        (
            "{% for p in m.content | selectattr('type', 'eq', 'text') %}{{ p.text }}{% endfor %}",
            False,
        ),
        ("{{ ':' if m.content[0].type == 'image' else ': ' }}{{ m.content[0].text }}", False),
        ("{{ ': ' + m.content[0]['text'] }}", False),
        ("{{ ': ' + m['content'][0].get('text').strip() }}", False),
        ("{% set p = m.content | selectattr('text') | first %}{{ p.text + p.type }}", False),
        (
            "{% for p in m.content %}{{ p.text if p.type == 'text' else p.image.url }}{% endfor %}",
            False,
        ),
        ("{{ m.content[0].text or raise_exception('no text') }}", False),
        ("{{ m.content | upper | replace('_', ' ') }}{{ m.text }}", True),
        ("{{ m.content.text if m.content.text is defined else ': ' + m.content }}", True),
        ("{{ m.content if m.role == 'user' else m.content | length }}{{ m.text }}", True),
        ("{{ m.content if m.content is string else '[' ~ m.content[0].text ~ ']' }}", True),
    ],
)
def test_a_template_that_reads_only_parts_gets_parts(tmp_path, content, takes_text):
    template = "{% for m in messages %}{{ m.role }}" + content + "{{ eos_token }}{% endfor %}"
    parts = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in MESSAGES]
    expected = rendered_by_jinja(template, MESSAGES if takes_text else parts, **TOKENS)
    assert rendered(tmp_path, template) == expected


def test_a_template_may_read_the_parts_of_some_roles_only(tmp_path):
    template = """{% for m in messages %}
        {{ '<' + (m.content if m.role == 'system' else m.content[0].text) }}{% endfor %}"""
    parts = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in MESSAGES]
    assert rendered(tmp_path, template) == rendered_by_jinja(template, MESSAGES[:1] + parts[1:])


def test_a_template_that_may_read_parts_may_demand_a_system_message(tmp_path):
    template = """{{ raise_exception('no system') if messages[0].role != 'system' }}
        {% for m in messages %}{{ m.content if m.content is string else m.content[0].text }}
        {% endfor %}"""
    assert rendered(tmp_path, template) == rendered_by_jinja(template, MESSAGES)


def test_a_long_conversation_renders(tmp_path):
    template = "{% for m in messages[1:] %}{{ m.content + eos_token }}{% endfor %}"
    messages = MESSAGES[1:3] * 300 + MESSAGES[3:]
    assert rendered(tmp_path, template, messages) == rendered_by_jinja(template, messages, **TOKENS)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("a\n\n{{ messages | wordwrap }}", "line 3: LiteRT-LM cannot render .* filter 'wordwrap'"),
        ("{{ messages | tojson(ensure_ascii=true) }}", "filter 'tojson'"),
        ("{{ messages | map('center') }}", "filter 'map'"),
        ("{% if tools %}{% endif %}{% set _ = messages.append(1) %}", "method 'append'"),
        ("{{ '{:>5}'.format(1) }}", "method 'format'"),
        ("{{ bos_token.format(1) }}", "method 'format'"),
        ("{{ messages is callable }}", "test 'callable'"),
        ("{{ cycler(1, 2) }}", "'cycler'"),
        ("{% include 'other' %}", "tag 'include'"),
        ("{% break %}", "tag 'break'"),
        ("{% for m in messages %}{% break %}{% else %}{% endfor %}", "has an else"),
        ("{% if messages %}", "'endif' is missing"),
        ("{{ 'a }}", "a string has no end"),
        ("{{ a b }}", "'}}' is missing"),
        ("{{ " + "(" * 10_000 + " }}", "nested so deeply"),
        ("{{ a" + ".text" * 10_000 + " }}", "nested so deeply"),
        ("{% if a %}" * 10_000, "nested so deeply"),
        ("{{ a" + ".count(1)" * 10_000 + " }}", "so long a chain|nested so deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_translated_is_refused(tmp_path, template, cause):
    done = pack(tmp_path, template)
    assert done.returncode == 1 and not list(tmp_path.glob("*.litertlm"))
    assert re.search(f"the template in tokenizer_config.json, .*({cause})", done.stderr)
