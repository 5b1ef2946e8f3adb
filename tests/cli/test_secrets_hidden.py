"""No command prints a secret, even one that is mistyped or under the wrong key."""

import pytest

SINK = '[source.air]\ndriver = "lm75"\n[sink.out]\ntype = "http"\n'
MISTAKES = [
    'password = "s3cret"',
    "Pasword = 's3cret'",
    "api-key = 53_53",
    'token = """\ns3cret"""',
    'login = { user = "me", pass = ["s3cret"] }',
    'auth.value = "s3cret"',
    'password_env = "s3cret!"',
    'headers = { X-Mine = "s3cret" }',
    '[sink.out.headers]\nAuthorization = "Bearer s3cret"',
    'payload = "t={temperature}&api_key=s3cret"',
    """payload = '{{"token": "s3cret"}}'""",
    'payload = "<a><password>s3cret</password></a>"',
    'payload = "password={vars.x}"\n[vars]\nx = "s3cret"',
    'json = { appid = "s3cret" }',
    '# password = "s3cret"',
    "gzip = true # was https://host/hooks/s3cret",
    'timeout = "https://me:s3cret@host"',
    '[page]\ntoken = "s3cret"',
    '[[sink.more]]\npassword = "s3cret"',
    '[node.n]\ntype = "mqtt://me:s3cret@host"',
    '[gateway]\nname = "x"\n[sink.out.options]\nsecret = "s3cret"',
    *(
        f'{key} = "{url}"'
        for key in ("url", "uri")
        for url in (
            "https://hooks.example/services/T0/s3cret",
            "https://host/?key=s3cret",
            "https://host#s3cret",
            "https://s3cret@host",
            "https:/me:s3cret@host",
            "https//me:s3cret@host",
            "me:s3cret@host",
            "host/s3cret",
            "https://me:s3cret",
            "https://me:a/s3cret b@c@host",
            "https://host/s3cret/me@example.org",
            "https://me:\\u0073\\u0033cret@host",
        )
    ),
]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_no_command_prints_a_secret(cli, graph_file, mistake):
    graph = graph_file(f"{SINK}{mistake}\n")
    shown = cli("show", "-g", graph)
    assert (shown.exit_code, "***" in shown.stdout, 'driver = "lm75"' in shown.stdout) == (0, True, True)
    others = [cli("show", "out", "--json", "-g", graph), cli("check", graph), cli("graph", graph)]
    assert not [each.output for each in (shown, *others) if "3cret" in each.output or "53_53" in each.output]


def test_what_is_shown_keeps_its_vars_and_is_not_taken_for_the_real_graph(cli, graph_file):
    keys = 'url = "https://host/{vars.site}"\nheaders = "{vars.login}"\njson = { token = "s3cret", key = "{id}" }\n'
    shown = cli("show", "-g", graph_file(f'{SINK}{keys}[vars]\nsite = "s3cret"\nlogin.X-Mine = "s3cret"\n')).stdout
    assert shown == f'{SINK}{keys}[vars]\nsite = "s3cret"\nlogin.X-Mine = "s3cret"\n'.replace("s3cret", "***")
    refused = cli("check", graph_file(shown))
    assert (refused.exit_code, refused.output.count("is ***, as a backup leaves it")) == (78, 2)
    warned = cli("check", graph_file(f'{SINK}url = "https://host/***"\njson = {{ token = "***" }}'))
    assert (warned.exit_code, warned.output.count("warning: has ***")) == (0, 2)


def test_a_url_typed_with_no_key_is_not_echoed(cli, graph_file):
    graph = graph_file(SINK)
    for words in (["mqtt", "mqtt://me:s3cret@host"], ["mqtt://me:s3cret@host"]):
        result = cli("add", "sink", "cloud", *words, "-g", graph)
        assert result.exit_code
        assert "s3cret" not in result.output


def test_show_leaves_what_is_no_secret_as_it_is(cli, graph_file):
    text = f"""{SINK}url = 'https://host:8086/api/v2/write'  # the key thing: keep it
token_file = "secrets/token"
password_env = "MY_PASSWORD"
headers = {{ Content-Type = "text/plain" }}
[source.lock]
driver = "lines"
port = "/dev/serial/by-path/pci-0000:00:14.0-usb-0:1"
fields.key = {{ unit = "#" }}
"""
    assert cli("show", "-g", graph_file(text)).stdout == text


def test_the_secret_command_moves_a_url_out_of_the_file(cli, graph_file):
    graph = graph_file(f'{SINK}url = "https://host/s3cret"\n')
    assert cli("secret", "out.url", "-g", graph, stdin="https://host/s3cret\n").exit_code == 0
    assert graph.read_text() == f'{SINK}url_file = "secrets/out-url"\n'
