import hashlib
import json
import re

import pypdf
import pytest
import tools
from samples import reports

from report_builder import InputError, UsageError, build_report, demo_campaign, load_report
from report_builder import verify_report as verify
from report_builder.cli import main
from report_builder.results.storage.serialization import compute_digest

FEATURES = ["days_inactive", "past_orders", "channel"]
OPTIONS = reports.SMALL | {"features": FEATURES}
SCORED = OPTIONS | {"effect": "discount_uplift"}


def predict_effect(rows):
    return rows.days_inactive / 1_000


def make_campaign(seed=0):
    return demo_campaign(4_500, seed).query("offer != 'Reminder'").reset_index(drop=True)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("verify")
    make_campaign().to_csv(directory / "data.csv", index=False)
    make_campaign(seed=1).to_csv(directory / "train.csv", index=False)
    report = build_report(directory / "data.csv", train=directory / "train.csv", **SCORED)
    report.write(directory / "r.json", directory / "r.html")
    return directory


def verify_with_data(directory, report=None, data=None):
    data = directory / "data.csv" if data is None else data
    return verify(report or directory / "r.json", data, train=directory / "train.csv")


def write_forged_report(directory, tmp_path, modify):
    document = json.loads((directory / "r.json").read_bytes())
    modify(document)
    (tmp_path / "r.json").write_text(json.dumps(document | {"digest": compute_digest(document)}))
    return tmp_path / "r.json"


@pytest.mark.parametrize("name", ["r.json", "r.html"])
def test_verify_without_data_passes_and_lists_unchecked(directory, name, capsys):
    assert main(["verify", str(directory / name)]) == 0
    output = capsys.readouterr().out
    assert "not checked: Whether the results follow from the data" in output
    assert output.endswith("Verified.\n")


def test_verify_with_all_inputs_leaves_nothing_unchecked(directory, capsys):
    report, data, train = (str(directory / name) for name in ("r.html", "data.csv", "train.csv"))
    assert main(["verify", report, data, "--train", train]) == 0
    output = capsys.readouterr().out
    assert output.count("has the recorded SHA-256") == 2
    assert re.search(
        r"\d,\d{3} values recomputed from the data agree, within a relative 1e-6", output
    )
    assert "not checked" not in output


def test_digests_match_documented_algorithm(directory):
    document = json.loads((directory / "r.json").read_bytes())
    saved_digest = document.pop("digest")
    text = json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    assert hashlib.sha256(text.encode()).hexdigest() == saved_digest
    prefix, marker, suffix = (
        (directory / "r.html").read_bytes().rpartition(b"causal-report-sha256:")
    )
    assert hashlib.sha256(prefix + marker + suffix[64:]).hexdigest() == suffix[:64].decode()


@pytest.mark.parametrize(
    ("name", "pattern", "replacement", "failures"),
    [
        ("r.html", rb">\+", b">+1", ["The file's content"]),
        ("r.html", rb"<!-- causal-report-sha256.*", b"", ["The file's content"]),
        ("r.html", rb"-->\n$", b"-->\n<p>+99</p>", ["The file's content"]),
        (
            "r.html",
            rb'"n_treated":',
            b'"n_treated":1',
            ["The file's content", "The results do not"],
        ),
        ("r.json", rb'"n_treated":', b'"n_treated":1', ["The results do not"]),
        ("r.json", rb'"title":null', b'"title":"Other"', ["The results do not"]),
    ],
)
def test_verify_edited_file_fails(directory, tmp_path, name, pattern, replacement, failures):
    (tmp_path / name).write_bytes(
        re.sub(pattern, replacement, (directory / name).read_bytes(), count=1)
    )
    assert [line[:18] for line in verify(tmp_path / name).failed] == failures
    assert main(["verify", str(tmp_path / name)]) == 1


def test_load_report_edited_results_raises_input_error(directory, tmp_path):
    changed = (directory / "r.json").read_bytes().replace(b'"n_treated":', b'"n_treated":1')
    (tmp_path / "r.json").write_bytes(changed)
    with pytest.raises(InputError, match="do not match their digest"):
        load_report(tmp_path / "r.json")


def test_verify_crlf_or_reindented_file_passes(directory, tmp_path):
    (tmp_path / "r.html").write_bytes((directory / "r.html").read_bytes().replace(b"\n", b"\r\n"))
    (tmp_path / "r.json").write_text(
        json.dumps(json.loads((directory / "r.json").read_bytes()), indent=2)
    )
    assert verify(tmp_path / "r.html").ok
    assert verify(tmp_path / "r.json").ok


@pytest.mark.parametrize("incremental", [False, True])
def test_verify_edited_pdf_page_fails(tmp_path, incremental):
    tools.require_pango()
    (path,) = reports.get_small_report().write(tmp_path / "r.pdf")
    assert verify(path).ok
    writer = (
        pypdf.PdfWriter(path, incremental=True) if incremental else pypdf.PdfWriter(clone_from=path)
    )
    page = writer.pages[0]
    contents = page.get_contents()
    nine, eight = b"001c", b"001b"  # glyph numbers, the same in Liberation and DejaVu
    contents.set_data(contents.get_data().replace(nine, eight))
    page.replace_contents(contents)
    writer.write(changed := tmp_path / "changed.pdf")
    assert tools.extract_pdf_text(changed) != tools.extract_pdf_text(path)
    (failure,) = verify(changed).failed
    assert "content does not match" in failure


def test_verify_changed_row_fails_and_names_paths(directory, tmp_path):
    data = make_campaign()
    data.loc[7, "purchase"] ^= 1
    data.to_csv(tmp_path / "data.csv", index=False)
    verification = verify_with_data(directory, data=tmp_path / "data.csv")
    assert "has SHA-256" in verification.failed[0]
    assert any(
        line.startswith("treatments[0].empirical.ate.value is") for line in verification.failed
    )
    assert len(verification.describe().splitlines()) < 20
    assert not verify_with_data(directory, data=data).ok


def test_verify_changed_unused_column_fails_sha256(directory, tmp_path):
    make_campaign().assign(customer=0).to_csv(tmp_path / "data.csv", index=False)
    (failure,) = verify_with_data(directory, data=tmp_path / "data.csv").failed
    assert "has SHA-256" in failure


@pytest.mark.parametrize(("factor", "ok"), [(1 + 1e-8, True), (1 + 1e-5, False)])
def test_verify_forged_value_with_data_fails_beyond_tolerance(directory, tmp_path, factor, ok):
    def scale_ate(document):
        document["treatments"][0]["empirical"]["ate"]["value"] *= factor

    path = write_forged_report(directory, tmp_path, scale_ate)
    assert verify(path).ok
    assert verify_with_data(directory, path).ok == ok


def test_verify_other_release_skips_messages_and_unknown_fields(directory, tmp_path):
    def set_old_release(document):
        document["provenance"]["versions"]["causal-report"] = "0.0.1"
        document["summary"][0]["short"] = "Other words."
        document["treatments"][0]["retired"] = 1

    verification = verify_with_data(
        directory, write_forged_report(directory, tmp_path, set_old_release)
    )
    assert verification.ok
    assert "wording" in verification.unchecked[0]
    assert "treatments.retired" in verification.unchecked[1]


def make_other_release_modifier(*keys):
    def modify(document):
        document["provenance"]["versions"]["causal-report"] = "0.0.1"
        *parents, last_key = keys
        for key in parents:
            document = document[key]
        document[last_key] = document[last_key] * 2

    return modify


def test_verify_other_release_changed_estimate_is_unconfirmed(directory, tmp_path):
    path = write_forged_report(
        directory,
        tmp_path,
        make_other_release_modifier("treatments", 0, "adjusted", "ate", "value"),
    )
    verification = verify_with_data(directory, path)
    assert not verification.ok and not verification.failed
    assert [line.split()[0] for line in verification.unconfirmed] == [
        "treatments[0].adjusted.ate.value"
    ]
    assert sum("has the recorded SHA-256" in line for line in verification.passed) == 2
    assert "Verified" not in verification.describe()
    assert verification.describe().endswith("Install causal-report 0.0.1 to recompute it.")
    assert main(["verify", str(path), str(directory / "data.csv")]) == 1


@pytest.mark.parametrize(
    "keys",
    [
        ("n_rows",),
        ("treatments",),
        ("treatments", 0, "mean_control"),
        ("treatments", 0, "empirical", "ate", "value"),
    ],
)
def test_verify_other_release_changed_count_or_mean_fails(directory, tmp_path, keys):
    verification = verify_with_data(
        directory, write_forged_report(directory, tmp_path, make_other_release_modifier(*keys))
    )
    assert len(verification.failed) == 1 and verification.describe().endswith(
        "Verification failed."
    )


def test_verify_forged_model_or_release_verdict_is_partial(directory, tmp_path):
    def forge_model(document):
        document["provenance"]["model"] = "function"
        document["treatments"][0]["empirical"]["auuc"]["value"] *= 2

    for modify in (forge_model, make_other_release_modifier("summary", 0, "short")):
        output = verify_with_data(
            directory, write_forged_report(directory, tmp_path, modify)
        ).describe()
        assert output.endswith("Verified, except for what was not checked.")
    assert verify_with_data(directory).describe().endswith("\nVerified.")


@pytest.mark.parametrize("name", ["r.json", "r.html"])
@pytest.mark.parametrize("key", [b'"n_treated":', b'"n_rows":'])
@pytest.mark.parametrize("read", [verify, load_report])
def test_read_duplicate_json_key_raises_input_error(directory, tmp_path, name, key, read):
    escaped = key.replace(b"_", rb"\u005f")
    (tmp_path / name).write_bytes(
        (directory / name).read_bytes().replace(key, escaped + b"1," + key)
    )
    with pytest.raises(InputError, match=f"key '{key[1:-2].decode()}' twice"):
        read(tmp_path / name)


def test_verify_saved_logo_path_is_ignored(directory, tmp_path):
    def set_logo_path(document):
        document["provenance"]["settings"]["logo"] = str(tmp_path / "absent.png")

    assert verify_with_data(directory, write_forged_report(directory, tmp_path, set_logo_path)).ok


def test_verify_without_train_checks_remaining_results(directory):
    verification = verify(directory / "r.json", directory / "data.csv")
    assert verification.ok
    assert "training rows: importance" in verification.unchecked[0]
    with pytest.raises(UsageError, match="Give DATA"):
        verify(directory / "r.json", train=directory / "train.csv")


def test_verify_frame_report_with_file_compares_results(directory, tmp_path):
    (path,) = build_report(make_campaign(), **SCORED).write(tmp_path / "r.json")
    assert verify(path, make_campaign()).unchecked == []
    verification = verify(path, directory / "data.csv")
    assert verification.ok
    assert "differs by nature" in verification.unchecked[0]


def test_verify_without_model_skips_model_results(directory, tmp_path):
    data = directory / "data.csv"
    (path,) = build_report(data, model=predict_effect, **OPTIONS).write(tmp_path / "r.json")
    verification = verify(path, data)
    assert verification.failed == []
    assert "depends on the model" in verification.unchecked[0]
    assert not verify(path, make_campaign().assign(purchase=lambda rows: 1 - rows.purchase)).ok
    with_model = verify(path, data, model=predict_effect)
    assert with_model.failed == with_model.unchecked == []


@pytest.mark.parametrize("has_train", [False, True])
def test_verify_fitted_baseline_is_recomputed(directory, tmp_path, has_train):
    data, train = directory / "data.csv", directory / "train.csv" if has_train else None
    report = build_report(data, fit=True, train=train, **OPTIONS)
    (path,) = report.write(tmp_path / "r.json")
    verification = verify(path, data, train=train)
    assert verification.failed == verification.unchecked == []
    if has_train:
        assert verify(path, data).failed == []
    unscored = make_campaign(seed=2)[["customer", *FEATURES]]
    assert report.assign(unscored, id="customer").customer.tolist() == unscored.customer.tolist()
