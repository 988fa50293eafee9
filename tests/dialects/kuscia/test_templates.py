import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hanse.dialects.kuscia.templates import escape, render, variables
from hanse.model.errors import HanseError

DEFINE = {
    "parties": [
        {"name": "alice", "services": [{"portName": "spu", "endpoints": ["a:1", "a:2"]}], "rank": 0},
        {"name": "b.example", "services": [], "rank": 1, "ratio": 0.00001, "whole": 2.0, "note": "<&>"},
    ],
    "selfPartyIdx": 1,
}


@pytest.mark.parametrize(
    ("value", "escaped"),
    [
        ('{"a":"b\\"c"}', r"{\"a\":\"b\\\"c\"}"),
        ("\a\b\f\n\r\t\v", r"\a\b\f\n\r\t\v"),
        ("\0\x1b\x7f", r"\x00\x1b\x7f"),
        ("é 中 😀 <&> '", "é 中 😀 <&> '"),
        ("\xa0\u200b\u3000\U000e0001", r"\u00a0\u200b\u3000\U000e0001"),
        ('"quoted"', r"\"quoted\""),
    ],
)
def test_values_are_escaped_as_go_quotes_them(value, escaped):
    assert escape(value) == escaped


@settings(derandomize=True, max_examples=100)
@given(st.text(st.characters(categories=("L", "N", "P", "S")) | st.sampled_from('"\\{}. \n\r\t')))
def test_text_survives_a_json_template(text):
    assert json.loads(render('{"config": "{{.CONFIG}}"}', {"CONFIG": text})) == {"config": text}


@pytest.mark.parametrize(
    ("template", "rendered"),
    [
        ("a {{.A}} b", "a 1 b"),
        ("a {{ .A }} b", "a 1 b"),
        ("a \n{{- .A }} b", "a1 b"),
        ("a {{.A -}}\n\t b", "a 1b"),
        ("a {{-  .A  -}} b", "a1b"),
        ("a {{/* {{.A}} */}} b {{- /* c */ -}} d", "a  bd"),
        ('{"a":{"b":{{.A}}}}', '{"a":{"b":1}}'),
        ('{"a":{{{.A}}}}', '{"a":1}'),
        ("[{{.MISSING}}]", "[]"),
    ],
)
def test_each_spelling_of_a_variable(template, rendered):
    assert render(template, {"A": "1"}) == rendered


@pytest.mark.parametrize(
    ("path", "rendered"),
    [
        ("D.parties[0].name", "alice"),
        ("D.parties[-1].name", "b.example"),
        ("D.parties[name=alice].services[portName=spu].endpoints[1]", "a:2"),
        ("D.parties[name=b.example].rank", "1"),
        ("D.parties[rank=0].name", "alice"),
        ("D.parties[.D.selfPartyIdx].name", "b.example"),
        ("D.parties[0].services", '[{"endpoints":["a:1","a:2"],"portName":"spu"}]'),
        (
            "D.parties[1]",
            r'{"name":"b.example","note":"\u003c\u0026\u003e","rank":1,"ratio":0.00001,"services":[],"whole":2}',
        ),
        ("D.parties[2].name", ""),
        ("D.parties[name=carol]", ""),
        ("D.selfPartyIdx.deeper", ""),
        ("TEXT", 'not "JSON"'),
        ("MISSING.field", ""),
    ],
)
def test_a_path_picks_from_json_without_escaping(path, rendered):
    assert render("{{{." + path + "}}}", {"D": json.dumps(DEFINE), "TEXT": 'not "JSON"'}) == rendered


def test_a_value_is_never_expanded_again():
    values = {"CONFIG": "{{.SECRET}} {{{.SECRET}}}", "SECRET": "s3cret"}
    assert render("{{.CONFIG}}|{{{.CONFIG}}}", values) == f"{values['CONFIG']}|{values['CONFIG']}"


@pytest.mark.parametrize(
    "action", ["{{if .A}}", "{{ .A | quote }}", "{{.A.b}}", "{{range .A}}", "{{.}}", "{{-.A}}", "{{.A", '{{"x"}}']
)
def test_other_actions_are_refused_by_name_and_line(action):
    with pytest.raises(HanseError) as refusal:
        variables("{{.A}}\n" + action + "\n")
    assert f"line 2 of the template has the action {action!r}" in refusal.value.message
