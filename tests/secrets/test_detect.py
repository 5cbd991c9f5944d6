import random
from pathlib import Path

import pytest
from support.credentials import armour, fill, sample

from reeve.secrets import rules
from reeve.secrets.redactor import Redactor
from reeve.secrets.restore import restore_text

SEEDS = range(4)
VENDORS, DIALECTS = rules.load("vendors.txt"), rules.load("dialects.txt")


def samples(name):
    return [f"{text}\n" for text in Path(__file__).with_name(name).read_text().rstrip("\n").split("\n%%\n")[1:]]


def redact(text):
    return Redactor(b"key").redact(text)


def assert_hidden(text, secrets):
    redacted = redact(text)
    for secret in secrets:
        assert secret not in redacted.text
        assert any(secret in found.value for found in redacted.secrets), redacted.text
    assert restore_text(redacted.text, {found.placeholder: found.value for found in redacted.secrets}) == text
    assert redact(redacted.text).text == redacted.text


def test_there_are_well_over_sixty_vendor_kinds():
    assert len({rule.kind for rule in VENDORS}) >= 80


@pytest.mark.parametrize("rule", VENDORS, ids=lambda rule: rule.kind)
def test_a_vendor_format_is_found_with_no_name_beside_it(rule):
    for seed in SEEDS:
        text, [secret] = sample(rule.template if "«" in rule.template else f"«{rule.template}»", seed)
        for context in ("{}", "saw {} here", '"first\\n{}"'):
            assert [(found.kind, found.value) for found in redact(context.format(text)).secrets] == [
                (rule.kind, secret)
            ]


@pytest.mark.parametrize("rule", DIALECTS, ids=lambda rule: rule.template[:24])
def test_a_dialect_finds_exactly_the_secret_of_its_example(rule):
    for seed in SEEDS:
        text, secrets = sample(rule.template, seed)
        data = text.encode()
        assert [data[span.start : span.end].decode() for span in rule.by_dialect(data, 0, len(data))] == secrets
        assert_hidden(text, secrets)


@pytest.mark.parametrize("template", samples("with_secrets.txt"), ids=lambda text: text[:24])
def test_secrets_in_operations_output_are_hidden(template):
    for seed in SEEDS:
        assert_hidden(*sample(template, seed))


@pytest.mark.parametrize("template", samples("with_secrets.txt"), ids=lambda text: text[:24])
def test_a_byte_order_mark_and_crlf_change_nothing(template):
    text, _ = sample(template)
    plain, saved = redact(text), redact("\ufeff" + text.replace("\n", "\r\n"))
    assert [secret.value.replace("\r\n", "\n") for secret in saved.secrets] == [
        secret.value for secret in plain.secrets
    ]


@pytest.mark.parametrize("template", samples("ordinary.txt"), ids=lambda text: text[:24])
def test_ordinary_output_is_left_alone(template):
    for seed in SEEDS:
        text = fill(template, seed)
        assert redact(text).text == text
        assert not redact(text.replace("\n", "\r\n")).secrets


@pytest.mark.parametrize("prefix", ["", "./.env:3:", "+", "     3\t", "Jan  1 web1 app[7]: "])
def test_it_is_the_content_that_counts_not_the_command(prefix):
    text, secrets = sample(prefix + "DB_PASSWORD=«{password:14}»\n")
    assert [secret.value for secret in redact(text).secrets] == secrets


@pytest.mark.parametrize("text", ["token = get_token()\n", "secretName: tls\n", fill("token commit {hex:40}\n")])
def test_the_value_counts_as_well_as_the_name(text):
    assert redact(text).text == text


@pytest.mark.parametrize("cut", [slice(None, 300), slice(None, -40), slice(50, None), slice(300, None)])
def test_a_private_key_cut_at_either_end_is_hidden(cut):
    key = fill("{pem}")[cut]
    hidden = "".join(secret.value for secret in redact(key).secrets)
    assert all(line in hidden for line in key.splitlines())


@pytest.mark.parametrize(
    "unit",
    [
        *("a", " ", "\n", '"', "\\", "{", "[", "'", "-", "A/", "a.", "\\n", ":"),
        *("password=", 'password="', "password: |\n", "password:\n", "token:", "key=[", "<password>", "secret='\\"),
        *(
            "password=a ",
            "password=$a",
            "password\n",
            "a,password\n",
            "  password  b\n",
            "cookie: a=",
            "- name: token\n",
        ),
        *("://a:", "mysql ", "curl -u ", "eyJ", "eyJaaaaaaaaa.", "ghp_", "sk-", "echo --password-stdin ", "= Data ="),
        *(
            '"a" "b"\n',
            "kind: Secret\n",
            "data:\n ",
            '"sensitive": true,{',
            '}"sensitive": true',
            "get secret .data\n{",
        ),
        *("aB3dE5fG7hJ9 ", "aB3d", "token a1b2c3d4e5f6g7 ", "secret\n", "a -b \\\n", '["a","-b",', "- -a\n", "argc="),
        *(armour("BEGIN"), armour("END") + "\n", "MHcCAQEE", "REEVE_SECRET_a_0123456789ab"),
    ],
)
def test_repetitive_input_is_finished(unit):
    text = "kind: Secret password" + unit * (100_000 // len(unit))
    redacted = redact(text)
    assert restore_text(redacted.text, {found.placeholder: found.value for found in redacted.secrets}) == text


def test_shuffled_fragments_of_output_are_restored_exactly():
    rng = random.Random(1)
    corpus = "".join(sample(template)[0] for template in samples("with_secrets.txt"))
    for _ in range(300):
        starts = rng.sample(range(len(corpus)), 6)
        text = "".join(corpus[start : start + rng.randrange(90)] + rng.choice(["", "é", "\udcff"]) for start in starts)
        redacted = redact(text)
        assert restore_text(redacted.text, {found.placeholder: found.value for found in redacted.secrets}) == text
