import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reeve.core.errors import ConfigError
from reeve.rulebooks.documents import MAX_FILE_BYTES, load, parse, read_document, render
from reeve.rulebooks.rulebook import MAX_BYTES, Rulebook
from reeve.warden.rules import Example, Rule

HEAD = "---\nuri: ops/db\ndescription: Failing over\n"
FULL = f"""{HEAD}tags: [db, 2026, on]
team:
rules:
  - name: no restarts
    when: program == "systemctl" && become
    then: ask
    examples:
      - {{command: systemctl restart db, become: true}}
    counterexamples: [ls]
---

# Steps

---
1. Promote the replica.
"""
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


def rule(lines):
    return f"{HEAD}rules:\n  - name: r\n    " + "\n    ".join(lines) + "\n---\n"


def skill(folder, front="description: Reads PDFs"):
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\n{front}\n---\nSee forms.md.\n")
    return folder


def test_a_file_gives_every_field_and_renders_back():
    book = parse(FULL, "db.md")
    assert (book.uri, book.tags, book.team) == ("ops/db", ("db", "2026", "on"), None)
    assert book.text == "# Steps\n\n---\n1. Promote the replica."
    assert book.rules[0].examples == (Example(command="systemctl restart db", become=True),)
    assert parse(render(book), "again") == book


@pytest.mark.parametrize(
    "saved", ["\ufeff" + FULL, FULL.replace("\n", "\r\n"), f"\n \n{FULL}\n\n", FULL.replace("---\nuri", "--- \nuri")]
)
def test_how_it_was_saved_makes_no_difference(saved):
    assert parse(read_document(io.BytesIO(saved.encode()), "db.md"), "db.md") == parse(FULL, "db.md")


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ("# Title\n", "line 1: there is no front matter"),
        (HEAD, "never ends"),
        ("---\n- a\n---\n", "`key: value`"),
        ("---\n---\n", "missing required field `uri`"),
        (f"{HEAD}Tags: [a]\n---\n", "unknown key `Tags`. Did you mean `tags`?"),
        (f"\n{HEAD}team: a: b\n---\n", "line 5: mapping values are not allowed"),
        (f"{HEAD}team:\xa0a\ntags: []\n---\n", "Line 4 has a tab or a no-break space"),
        (f"{HEAD}rules: []\nrules: []\n---\n", "line 5: the key `rules` appears twice"),
        (f"{HEAD}team: é\x07\n---\n", "line 4: control characters"),
        (f"{HEAD}tags: ['a,b']\n---\n", "`tags` cannot hold 'a,b'"),
        (HEAD.replace("ops/db", "tag:db") + "---\n", "`uri` cannot be 'tag:db'"),
        (HEAD.replace("Failing over", "' '") + "---\n", "`description` must"),
        (rule(["when: 'true'", "then: allow"]), 'rule "r": only policy.toml may allow'),
        (rule(["when: progam == 'x'", "then: deny"]), "Did you mean `program`?"),
        (rule(["when: !become", "then: deny"]), "line 6: YAML's anchors"),
        (rule(["when: become", "then: Deny"]), "`rules[1].then` cannot be 'Deny'"),
        (rule(["when: become", "then: deny", "examples: [ls]"]), "does not match its example"),
        pytest.param(f"{HEAD}{BOMB}---\n", "line 4: YAML's anchors", id="bomb"),
        pytest.param(f"{HEAD}tags: {'[' * 1_000_000}\n---\n", "nest", id="deep"),
        pytest.param(f"{HEAD}tags:\n{'- ' * 50}\n---\n", "nested more than 12 deep", id="deep blocks"),
        pytest.param(f"{HEAD}tags: [{'a,' * 500_000}]\n---\n", "more than 20,000 values", id="wide"),
        pytest.param(f"{HEAD}---\n{'x' * MAX_BYTES}", "larger than 2 MiB", id="long"),
    ],
)
def test_a_fault_is_named_with_its_file(document, words):
    with pytest.raises(ConfigError) as caught:
        parse(document, "db.md")
    assert caught.value.message.startswith("db.md")
    assert words in caught.value.message


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"---\nuri: caf\xe9\n", "line 2: this is not UTF-8"), (b"x" * (MAX_FILE_BYTES + 1), "larger than")],
    ids=["latin-1", "huge"],
)
def test_what_is_no_document_is_refused(tmp_path, data, words):
    (tmp_path / "db.md").write_bytes(data)
    with pytest.raises(ConfigError, match=words):
        load(tmp_path / "db.md")


TEXT = st.text() | st.text("-: #\n\t\r'\"a|&\x85\u2028\ufeff") | st.sampled_from(["true", "null", "~", "a\n---\nb"])


@settings(max_examples=200)
@given(TEXT.filter(str.strip), TEXT, st.dictionaries(TEXT, TEXT, max_size=3))
def test_what_is_rendered_is_read_back_the_same(description, reason, files):
    rules = (Rule(name="r", when="become", then="ask", reason=reason),)
    book = Rulebook(uri="a", description=description, rules=rules, files=files, text="Text")
    assert parse(read_document(io.BytesIO(render(book).encode()), "x"), "x") == book


@given(st.text("-:?[]{}, #\n'\"a&*!|>%.~\0", max_size=30))
def test_any_front_matter_is_read_or_refused(noise):
    try:
        outcome = parse(f"{HEAD}{noise}\n---\n", "db.md").uri
    except ConfigError as error:
        outcome = error.message
    assert outcome.startswith(("ops/db", "db.md"))


def test_a_skill_brings_its_texts_and_nothing_else(tmp_path):
    folder = skill(tmp_path / "pdf", "name: PDF Tools\ndescription: Reads PDFs\nallowed-tools: Bash\nrules: [x]")
    (folder / "scripts").mkdir()
    (folder / "scripts/fill.py").write_text("print(1)\n")
    (folder / "logo.png").write_bytes(b"\x89PNG\0")
    (folder / "dump.txt").write_text("x" * MAX_BYTES)
    (folder / ".env").write_text("private")
    (tmp_path / "outside").write_text("private")
    (folder / "link.md").symlink_to(tmp_path / "outside")
    [loaded] = load(folder)
    assert loaded.rulebook == Rulebook(
        uri="skills/pdf-tools",
        description="Reads PDFs",
        tags=("skill",),
        text="See forms.md.",
        files={"scripts/fill.py": "print(1)\n"},
    )
    ignored, left_out = loaded.notices
    assert "`rules` is ignored" in ignored
    assert "dump.txt, link.md, logo.png" in left_out
    assert load(folder / "SKILL.md") == [loaded]


def test_a_folder_gives_every_skill_under_it(tmp_path):
    skill(tmp_path / "all/.claude/skills/one")
    skill(tmp_path / "all/.claude/skills/one/examples/inner")
    (tmp_path / "all/two").symlink_to(skill(tmp_path / "two"))
    (tmp_path / "all/loop").symlink_to(tmp_path / "all")
    assert sorted(loaded.rulebook.uri for loaded in load(tmp_path / "all")) == ["skills/one", "skills/two"]
    (tmp_path / "none").mkdir()
    with pytest.raises(ConfigError, match="holds no SKILL"):
        load(tmp_path / "none")
