import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeve.warden.plans import removals

# The `tfplan` member of a plan that OpenTofu made for seven `terraform_data` resources.
REAL = Path(__file__).with_name("plans").joinpath("opentofu-1.11.tfplan.pb").read_bytes()


def save(path, message):
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("tfplan", message)
    return str(path)


def plan(*actions):
    return b"\x08\x03" + b"".join(b"\x1a\x09\x4a\x02\x08%c\x6a\x03a.b" % action for action in actions)


def test_a_plan_with_removals_is_a_destroy_that_lists_them(bench):
    save(bench.work / "eu/saved", REAL)
    verdict = bench.judge("tofu -chdir=eu apply -auto-approve saved", allow="opaque").verdict
    assert (verdict.effect, verdict.decision) == ("destroy", "ask")
    assert (
        "deletes terraform_data.gone[0], deletes terraform_data.gone[1], forgets terraform_data.forget, "
        "replaces terraform_data.swap, replaces terraform_data.swap2)"
    ) in verdict.reason


@pytest.mark.parametrize(
    ("command", "effect"),
    [
        ("terraform apply saved", "change"),
        ("terraform apply -auto-approve", "opaque"),
        ("terraform apply missing", "opaque"),
        ("terraform plan -out saved && terraform apply saved", "opaque"),
        ("ssh web1 terraform apply saved", "opaque"),
    ],
)
def test_a_plan_is_a_change_only_if_it_can_be_read_now(bench, command, effect):
    save(bench.work / "saved", plan(1, 3))
    assert bench.judge(command).verdict.effect == effect


@pytest.mark.parametrize("message", [b"", b"\x08\x04", plan(42), REAL[:-3], b"\x08\x03\x18\x01", b"\xff" * 99])
def test_what_is_not_understood_is_not_taken_for_harmless(tmp_path, message):
    assert removals(save(tmp_path / "saved", message)) is None


def test_damage_never_raises(tmp_path):
    whole = Path(save(tmp_path / "saved", REAL)).read_bytes()

    @given(st.integers(0, len(whole) - 1), st.binary(max_size=4))
    def check(at, noise):
        (tmp_path / "outer").write_bytes(whole[:at] + noise + whole[at + len(noise) :])
        for path in (str(tmp_path / "outer"), save(tmp_path / "inner", REAL[:at] + noise + REAL[at + 1 :])):
            assert isinstance(removals(path), list | None)

    check()
