import pytest

from wirework.core.problems import FlowError
from wirework.runtime.settings import read_settings
from wirework.sdk.services import ProviderSettings, Settings

TOML = """\
model = "lab:small"  # for every flow
keep_days = "7"

[providers.lab]
base_url = "http://127.0.0.1:8000/v1"
\tapi_key_env = "LAB_KEY"

[http]
allow_hosts = ["localhost", "intranet:8080"]
"""


def test_no_file_gives_the_defaults(tmp_path):
    assert read_settings(tmp_path) == Settings()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_settings_as_people_save_them(tmp_path, encoding):
    (tmp_path / "wirework.toml").write_text(TOML, encoding, newline="\r\n")
    providers = {"lab": ProviderSettings("http://127.0.0.1:8000/v1", "LAB_KEY")}
    assert read_settings(tmp_path) == Settings("lab:small", 7, providers, ("localhost", "intranet:8080"))


@pytest.mark.parametrize(
    ("text", "code", "line", "words"),
    [
        ('modle = "a"', "unknown-field", 2, 'Did you mean "model"'),
        ('[http]\nmodel = "a"', "unknown-field", 3, "above the first"),
        ('[provider.a]\nbase_url = "x"', "unknown-field", 2, 'Did you mean "providers"'),
        ('[providers."a b"]\napi_key = "sk-hush"', "unknown-field", 3, ".env"),
        ('[providers.a]\napi_key_env = "sk-hush"', "bad-value", 3, "name of a variable"),
        ('providers = {a = {base_url = "localhost:80"}}', "bad-value", 2, "http://"),
        ('[http]\nallow_hosts = ["http://a/"]', "bad-value", 3, "host names"),
        ("http = 1", "bad-value", 2, "[http]"),
        ("model = 4", "bad-value", 2, "must be text"),
        ("keep_days = -1", "bad-value", 2, "0 or more"),
        ("keep_days = nan", "bad-value", 2, "0 or more"),
        ("keep_days = true", "bad-value", 2, "0 or more"),
        ("model = local", "bad-file", 2, "text in quotes"),
        ("model = “local”", "bad-file", 2, "curly"),
        ("```toml", "bad-file", 2, "code fence"),
        ("model: local", "bad-file", 2, "equals sign"),
        ("model\xa0= 'local'", "bad-file", 2, "non-breaking"),
        ("model = 'a'\nmodel = 'b'", "bad-file", 3, "repeated"),
        pytest.param("model = " + "[" * 5000, "limit-exceeded", None, "nested", id="deep"),
    ],
)
def test_a_mistake_gets_its_line_and_a_remedy(tmp_path, text, code, line, words):
    (tmp_path / "wirework.toml").write_text(f"# settings\n{text}\n", "utf-8")
    with pytest.raises(FlowError) as caught:
        read_settings(tmp_path)
    [problem] = caught.value.problems
    assert (problem.code, problem.file, problem.line) == (code, "wirework.toml", line)
    assert words in problem.message
    assert "hush" not in problem.message
