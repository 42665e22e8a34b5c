//! Seeds for the formats that have no conformance vectors. Each is a list of fields.

type Samples = &'static [&'static [&'static str]];

pub(super) const BOUNDS: Samples = &[
    &[
        r#"{"v":1,"chain":[{"component":"a","bound":[{"tool":"t"}]}]}"#,
        r#"[{"tool":"t","args":{"x":{"each":{"prefix":"/a/"}}}}]"#,
        "t",
        r#"{"x":["/a/b","/a/%63"]}"#,
    ],
    &[
        r#"[{"tool":"t","args":{"x":{"prefix":"https://a.example/b/"}}}]"#,
        r#"[{"tool":"t","args":{"x":{"glob":"https://*.example/[a-c]/**"}}}]"#,
        "t",
        r#"{"x":"https://a.example/b/./c%2f..?d#e"}"#,
    ],
];

pub(super) const CONFIG: Samples = &[
    &[r#"version = 1
component = "laptop"
absent_provenance = "originate"
mode = "audit"
limits = { hops = 4, nesting = 16, listing_seconds = 5 }
[servers.fs]
command = ["~/server", "${config_dir}/a", "$${b}"]
id = "urn:example:fs"
confirm = { tools = ["write"], effect = "destructive" }
kinds.read.path = "path"
labels.write = { effect = "destructive", egress = "none" }
sandbox = { network = ["*.example.com"], filesystem = { read = ["/srv"] }, subprocess = false }
[[servers.fs.allow]]
tool = "read"
args.path = { prefix = "/srv/" }
args.paths = { each = { glob = "~/**" } }
args.n = { optional = { in = [1, 2.5, true] } }
"#],
    &[r#"absent_provenance = "reject"
[publishers."https://example.org/p.json"]
keys = ["nRIE2VmKdMjL1JD7tbV7fXVgXxmv0GKnMFWRUJMTf9Q"]
[servers.web]
url = "https://mcp.example.org/mcp"
"#],
    &[r#"version = 1
[defaults.tools]
dataSensitivity = "internal"
[tools.read]
effect = "read-only"
reversible = true
capabilities = { network = ["[::1]:80"], filesystem = { read = ["/srv"] } }
[resources."notes://index"]
egress = "none"
"#],
];

const INITIALIZE: &str = r#"h{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"capabilities":{"elicitation":{}}}}"#;
const INITIALIZED: &str = r#"h{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
const LIST: &str = r#"h{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
const READ: &str = r#"h{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"read","arguments":{"path":"/ok/a/../b"}}}"#;
const WRITE: &str = r#"h{"jsonrpc":"2.0","id":"3","method":"tools/call","params":{"name":"write","arguments":{"x":"a"},"_meta":{"io.noescalation/provenance":{"v":1,"chain":[{"component":"up","bound":[{"tool":"write","args":{"x":{"glob":"?"}}}]}]}}}}"#;

pub(super) const GUARD: Samples = &[
    &[INITIALIZE, "a", INITIALIZED, LIST, "a", READ, WRITE, "n", "a!", "p!", READ, "p", "t"],
    &[
        INITIALIZE,
        "a!",
        r#"d{"name":"read","uri":"file:///note","uriTemplate":"@","title":"@"}"#,
        LIST,
        r#"s{"jsonrpc":"2.0","id":$,"result":{"tools":[{"name":"write"}],"nextCursor":"c"}}"#,
        r#"h{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}"#,
        WRITE,
        r#"s{"jsonrpc":"2.0","id":$,"error":{"code":-32601,"message":"no"}}"#,
        r#"s{"jsonrpc":"2.0","id":9,"method":"sampling/createMessage","params":{}}"#,
        r#"h{"jsonrpc":"2.0","id":9,"result":{}}"#,
        "t...",
        "r",
    ],
    &[
        r#"h[{"jsonrpc":"2.0","id":4,"method":"prompts/get","params":{"name":"greet"}},{"jsonrpc":"2.0","method":"tools/call","params":{"name":"drop"}}]"#,
        r#"h{"jsonrpc":"2.0","id":5,"method":"resources/read","params":{"uri":"file:///notes/1"}}"#,
        r#"h{"jsonrpc":"2.0","id":6,"method":"completion/complete","params":{"ref":{"type":"ref/prompt","name":"greet"}}}"#,
        r#"h{"jsonrpc":"2.0","id":7,"method":"resources/templates/list"}"#,
        r#"h{"jsonrpc":"2.0","id":8,"method":"ping"}"#,
        "t",
    ],
    &[
        r#"h{"jsonrpc":"2.0","id":1,"method":"server/discover","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}"#,
        r#"s{"jsonrpc":"2.0","id":$,"result":{"capabilities":{"tools":{},"declarations":{"signed":false}}}}"#,
        r#"h{"jsonrpc":"2.0","id":2,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}"#,
        r#"s{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{"_meta":{"io.modelcontextprotocol/subscriptionId":2}}}"#,
        r#"h{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"write","requestState":"s","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}"#,
        "a",
        "n",
    ],
];

const SERVERS: &str = r#"{"mcpServers": {
  "a": {"command": "npx", "args": ["-y", "${env:A}", "${B:-b}"], "env": {"K": "v"}, "cwd": "/srv"},
  "b": {"type": "http", "url": "https://example.org/mcp?k=1", "headers": {"Authorization": "Bearer x"}}
}}"#;

pub(super) const HOSTS: Samples = &[
    &[".cursor/mcp.json", SERVERS],
    &[".gemini/settings.json", SERVERS],
    &["unknown", SERVERS],
    &[".claude.json", r#"{"projects": {"/p": {"mcpServers": {"a": {"command": "x"}}}}}"#],
    &[
        ".vscode/mcp.json",
        "\u{feff}{ // mine\r\n\"servers\": {\"a\": {\"command\": \"x\", /* c */ \"args\": [\"y\",],},\r\n\"b\": {\"url\": \"https://example.org/mcp\"}}}",
    ],
    &[
        ".zed/settings.json",
        r#"{"context_servers": {"a": {"command": {"path": "x", "args": []}}}}"#,
    ],
    &[
        "opencode.json",
        r#"{"mcp": {"a": {"type": "local", "command": ["x", "{env:Y}"]}, "b": {"type": "remote", "url": "https://example.org/mcp"}}}"#,
    ],
    &[
        ".codex/config.toml",
        "[mcp_servers.a]\ncommand = 'x' # c\nargs = [\n  \"y\",\n]\nenv = { K = \"v\" }\n\n[mcp_servers.b]\nurl = \"https://example.org/mcp\"\nbearer_token_env_var = \"T\"\n[mcp_servers.b.http_headers]\nX-A = \"b\"\n",
    ],
    &[
        "goose/config.yaml",
        "extensions:\n  a:\n    type: stdio\n    cmd: x\n    args:\n    - 'y'\n    envs: {}\n  b:\n    type: streamable_http\n    uri: https://example.org/mcp\n    headers:\n      X-A: b\n",
    ],
    &[
        ".continue/config.yaml",
        "mcpServers:\n  - name: a # c\n    command: \"x\"\n    args: [y, z]\n",
    ],
    &["unknown", r#"{"version": 1, "servers": {}}"#],
];

pub(super) const HTTP: Samples = &[
    &[
        "\u{feff}id: 1\r\nretry: 5\r\n: note\n\nevent: message\ndata: {\rdata:}\r\revent: other\ndata: x\n\n",
    ],
    &[
        r#"Basic realm="a, b", Bearer error=invalid_token, scope="a \"b", resource_metadata="https://example.org/m""#,
        "",
        "",
        r#"x", error="y"#,
    ],
    &[
        r#"{"resource":"https://example.org/mcp","authorization_servers":["https://example.org"],"mcp_conformance_attestations":"https://example.org/a","mcp_auth_required":true}"#,
    ],
    &[
        r#"{"properties":{"a":{"type":"string","x-mcp-header":"A"},"b":{"properties":{"n":{"type":"integer","x-mcp-header":"N"}}}}}"#,
        r#"{"a":"é","b":{}}"#,
        "a",
        "=?base64?w6k=?=",
    ],
];

pub(super) const LISTENER: Samples = &[
    &[
        "-pContent-Type: application/json\nAccept: application/json, text/event-stream\n\n{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"initialize\",\"params\":{\"protocolVersion\":\"2025-11-25\"}}",
        "-pContent-Type: application/json\nMcp-Session-Id: $\nMCP-Protocol-Version: 2025-11-25\n\n{\"id\":1,\"method\":\"tools/call\",\"params\":{\"_meta\":{\"progressToken\":1}}}",
        "opContent-Type: application/json\nMcp-Session-Id: $\n\n{\"id\":2,\"method\":\"@\"}",
        "-pContent-Type: application/json\nMcp-Session-Id: $\n\n[{\"id\":\"3\",\"method\":\"ping\"},{\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":1}},{\"id\":9,\"result\":{}}]",
        "-gAccept: text/*\nMcp-Session-Id: $\nLast-Event-ID: 1-0",
        "-dMcp-Session-Id: $",
    ],
    &[
        "-pContent-Type: application/json; charset=utf-8\nMCP-Protocol-Version: 2026-07-28\nMcp-Method: tools/call\nMcp-Name: =?base64?w6k=?=\nMcp-Param-A: b\n\n{\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"é\",\"_meta\":{\"progressToken\":\"p\",\"io.modelcontextprotocol/protocolVersion\":\"2026-07-28\"}}}",
        "hpContent-Type: application/json\n\n{\"id\":\"@\",\"method\":\"initialize\"}",
        "-mOrigin: http://localhost",
    ],
];

pub(super) const LOGS: Samples = &[
    &[concat!(
        r#"{"server":"fs","decision":"admitted","method":"tools/call","name":"read","arguments":{"path":"/srv/a/b","n":1,"all":["x","y"]}}"#,
        "\n",
        r#"{"server":"fs","decision":"would-refuse","method":"tools/call","name":"read","arguments":{"path":"/srv/a/c","a\"\n":"\u202e${x}"}}"#,
        "\r\n\n",
        r#"{"server":"a b","decision":"confirmed","method":"tools/call","name":"t.\\","argument_names":["a"]}"#,
        "\n{\"torn",
    )],
    &["\u{feff}a\r\nb"],
    &["a\0=\0\n\0"],
];

pub(super) const SANDBOX: Samples = &[
    &["id\x01\0\0\x01\0\0\0\0\0\0\x01a\x07example\0\0\x1c\0\x01"],
    &["\x02\0\0P\x7f\0\0\x01\0\0\0\0\0\0\0\0"],
    &["\x0a\0\0P\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01\0\0\0\0"],
    &["\x01\0/run/socket\0"],
    &["/usr/bin/env -S node --flag"],
    &["-y --registry=r -p @scope/name@1.2.3 -- name /srv"],
    &["-q --from ./a --with b==1.0 --python=3.12 c@2 --flag"],
    &["a.example", r#"{"text":"see <https://user@a.example:443/x>, or git@a.example:y"}"#],
    &["/nonexistent/a/b", r#"["file:///nonexistent/a/../a","~/a/b"]"#],
];
