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

const CALLERS: &str = r#"absent_provenance = "originate"
[listen]
issuer = "https://login.example.org"
audience = "team"
allowed_origins = ["https://example.org"]
each_caller = { sessions = 2 }
[servers.notes]
command = ["notes"]
[callers.staff]
claims = { groups = "staff", "org.id" = [7, 8], scope = "mcp" }
servers.notes.resources = false
servers.notes.allow = [
  { tool = "read", args.path.glob = "/home/${claim:sub}/**", max_calls = 3, per = "1h" },
  { tool = "delete", args.n.range = { max = 5 }, approval = ["callers.leads"] },
]
[callers.leads]
claims = { groups = "leads" }
servers.notes = {}
"#;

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
    &[CALLERS, r#"{"sub":"ann","groups":["staff"],"org":{"id":7},"scope":"a mcp"}"#, "ann"],
    &[CALLERS, r#"{"sub":"*","groups":"leads"}"#, "/srv/${a}/$b"],
    &[
        "[servers.fs]\ncommand = ['s']\nallow = [{ tool = 'read', args.path.prefix = '/srv/a/', others = 'none' }]\n",
        "[servers.fs]\ncommand = ['s']\nallow = [{ tool = 'read', args.path.glob = '/srv/**', others = 'any' }]\n",
        "/srv/a/b",
    ],
    &[
        "[servers.s]\ncommand = ['toolbound', 'serve', '--key=k', '--lifetime', '7d', '--', 'x']\nbaseline = { read = ['/a'] }\n",
    ],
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
    &[".cursor/mcp.json", SERVERS, r#"{"version": 1, "servers": {}}"#],
    &[
        ".cursor/mcp.json",
        SERVERS,
        r#"{"version":1,"servers":{"a":{"stdio":{"added_args":false,"null_args":null,"command":{"key":"command","text":"\"npx\"","value":"npx"}}},"b":{"remote":{"replaced":[["command",{"key":"url","text":"\"url\": ","value":null}]],"cut":[],"added":["args"],"headers_key":"\"headers\"","headers":{},"private_url":"as-moved"}}}}"#,
    ],
];

const ISSUER: &str = r#"{"issuer":"https://login.example.org/{tenantid}/","token_endpoint":"https://login.example.org/t","scopes_supported":["a","offline_access"],"token_endpoint_auth_methods_supported":"client_secret_basic"}"#;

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
    &[
        "event: endpoint\ndata: /messages?s=1\n\ndata: [{\"id\":1,\"result\":{}},{\"method\":\"a\"}]\n\n",
    ],
    &["lb=1; Path=/a; Max-Age=60; Secure; Expires=Fri, 01-Jan-2100 00:00:00 GMT"],
    &["http://user:p%40ss@proxy.example:3128", ".example.com,192.0.2.0/24:81,[2001:db8::1]"],
    &[
        ISSUER,
        r#"{"access_token":"s3cret","token_type":"Bearer","refresh_token":"r","expires_in":"3600","client_id":"c","client_secret":"s3cret"}"#,
    ],
    &[ISSUER, r#"{"error":"invalid_grant","error_description":"s3cret"}"#],
    &[
        r#"{"alg":"EdDSA","kid":"k","typ":"at+jwt"}"#,
        r#"{"iss":"https://login.example.org","aud":["https://example.org/mcp"],"exp":1800000100,"nbf":1,"sub":"ann","scope":"a mcp","groups":"g","email":"e","email_verified":false}"#,
        r#"{"keys":[{"kty":"OKP","crv":"Ed25519","kid":"k","x":"AA"}]}"#,
    ],
    &[
        r#"{"alg":"Ed25519"}"#,
        r#"{"iss":"https://login.example.org","aud":"team","exp":2e9,"client_id":"c","azp":"c","azpacr":"1","roles":["mcp"],"resource_access":{"team":{"roles":["r"]}}}"#,
    ],
    &[
        r#"{"alg":"RS256"}"#,
        "{}",
        r#"{"keys":[{"kty":"RSA","use":"sig","n":"AAE","e":"AQAB"},{"kty":"EC","crv":"P-256","x":"AA","y":"AA"}]}"#,
    ],
];

pub(super) const JSON: Samples = &[
    &[r#"{"jsonrpc":"2.0","id":1,"result":{"a":[NaN,-Infinity,"NaN\""]},"error":null}"#],
    &[r#"{"jsonrpc":"2.0","id":1,"result":{},"error":null}"#],
    &[r#"{"id":"1","error":{"code":1,"message":"m"}}"#],
    &[r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#],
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

const NPM_LOCK: &str = r#"{"packages":{"":{},
"node_modules/@scope/name":{"version":"1.2.3","integrity":"sha512-a+/= sha1-b"},
"node_modules/@scope/name/node_modules/b":{"name":"c","version":"2.0.0","integrity":"sha512-c","optional":true,"os":["linux","!win32"],"cpu":"x64"},
"node_modules/d":{"version":"1.0.0","integrity":"sha512-d","resolved":"https://github.com/a/d/archive/1.tgz"},
"node_modules/d/node_modules/e":{"inBundle":true}}}"#;

pub(super) const PACKAGES: Samples = &[
    &["npx -y --registry=r -p @scope/name@1.2.3 -- name /srv", NPM_LOCK],
    &["npm exec @scope/name@>=1\t<2 a -- --flag", NPM_LOCK],
    &[
        "uvx -q --with b>1,<2,c[x,y] --python=3.12 My_Tool@2 --flag",
        "# c\nb==1.5 ; (os_name == 'nt') \\\n    --hash=sha256:a \\\n    --hash=sha256:b\nmy-tool==2 --hash=sha256:c\n",
    ],
    &[
        "uv tool run --from a==1 b",
        "Searching for a compatible version of a (*)\nSelecting: a\ndepends on Python>=3.12.",
    ],
    &["docker container run -it --rm -e A --platform=linux/amd64 r.example:5000/a/b:1@sha256:ab c"],
    &[
        "sh -c pnpm\tdlx\ta",
        r#"{"from":"image","requested":["a"],"python":"3.12","package":{"name":"a/b","version":"1","hashes":["sha256:ab"]},"with":[{"name":"c","version":"1","hashes":["h"],"at":"node_modules/d","when":"optional os=linux","url":"https://example.org/c.tgz"}]}"#,
    ],
    &["cmd /d /c npx -y a b\t&\tc"],
    &[
        "cmd /c npx\t-y\ta",
        "@ECHO off\r\nSET \"_prog=node\"\r\nendLocal & \"%_prog%\" --flag \"%dp0%\\..\\a\\cli.js\" %*\r\n",
    ],
];

const CALL_A: &str = r#"h{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"a"}}"#;
const CALL_B: &str =
    r#"h{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"b","task":{}}}"#;

pub(super) const ROUTER: Samples = &[
    &[
        INITIALIZE,
        "a",
        INITIALIZED,
        LIST,
        "a",
        CALL_A,
        CALL_B,
        "a",
        "p.",
        "a",
        CALL_A,
        "a",
        "p...",
        "a",
        "l.",
    ],
    &[
        INITIALIZE,
        "a",
        LIST,
        "a",
        CALL_A,
        "a!",
        r#"1{"jsonrpc":"2.0","id":$,"result":{}}"#,
        r#"0{"jsonrpc":"2.0","id":2,"result":{"by":"@"}}"#,
        r#"0[{"jsonrpc":"2.0","id":"2","result":{"by":"@"},"error":null}]"#,
        r#"1{"jsonrpc":"2.0","id":5,"method":"elicitation/create","params":{"_meta":{"progressToken":1}}}"#,
        r#"h{"jsonrpc":"2.0","id":"toolbound-ask-1","result":{}}"#,
        r#"1{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":5}}"#,
        "p..",
        r#"1{"id":$,"result":{"by":"@","n":NaN}}"#,
        "t",
    ],
    &[
        LIST,
        "a",
        CALL_B,
        "a!",
        r#"1{"jsonrpc":"2.0","id":$,"result":{"task":{"taskId":"j","ttl":1000}}}"#,
        r#"h{"jsonrpc":"2.0","id":4,"method":"tasks/result","params":{"taskId":"j"}}"#,
        r#"h{"jsonrpc":"2.0","id":5,"method":"logging/setLevel","params":{"level":"info"}}"#,
        "a",
        "p....",
        "t.",
        "a",
    ],
    &[
        LIST,
        "a",
        r#"h[{"jsonrpc":"2.0","id":6,"method":"tools/call","params":{"name":"a"}},{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"b"}},1]"#,
        r#"h{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}"#,
        r#"0{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"@"}}"#,
        "a",
    ],
    &[
        "qconnect:a.example:443",
        "qsocket:@a",
        "qargument:t:x",
        r#"q{"version":1,"requests":[{"kind":"read","subject":"/a","scope":"baseline","state":"open","tools":["t"]}],"released":["r"]}"#,
    ],
];

/// Each is seeded under every reading, whose letter goes in front.
pub(super) const RULES: Samples = &[
    &[
        r#"[{"tool":"t","args":{"x":{"range":{"min":1,"max":5.5}},"y":{"absent":true}},"others":"none"}]"#,
        r#"[{"tool":"t","args":{"x":{"not":{"range":{"min":1e2}}}},"others":"any"}]"#,
        "t",
        r#"{"x":5}"#,
    ],
    &[
        r#"[{"tool":"t","args":{"x":{"and":[{"prefix":"/a/b"},{"not":{"glob":"**/.env"}}]},"z":{"any":true}}}]"#,
        r#"[{"tool":"t","args":{"x":{"prefix":"/a/"},"z":{"optional":{"each":{"in":["a",1]}}}}}]"#,
        "t",
        r#"{"x":"/a/b/c;d/%2e/e","n":1}"#,
        r#"{"properties":{"x":{"type":"string"},"n":{"type":"integer"},"z":{"type":"array"}},"required":["x"]}"#,
    ],
    &[
        r#"[{"tool":"t","args":{"x":{"glob":"C:/work/**/*.md"}},"others":"any"}]"#,
        r#"[{"tool":"t","args":{"x":{"not":{"prefix":"\\\\host\\share\\a"}}},"others":"any"}]"#,
        "t",
        r#"{"x":"c:\\WORK\\a\\..\\b\\c.md","y":"file:///c%3A/ENV~1::$DATA"}"#,
    ],
    &[
        r#"[{"tool":"t","args":{"x":{"prefix":"https://a.example/b"}},"others":"any"}]"#,
        r#"[{"tool":"t"}]"#,
        "t",
        r#"{"x":"https://a.example/b/c"}"#,
    ],
    &[
        r#"[{"tool":"t","args":{"x":{"from":{"tool":"s","path":"$..people[*]['mail']","json_text":true}}},"others":"none","max_calls":2,"per":"1h","approval":["nRIE2VmKdMjL1JD7tbV7fXVgXxmv0GKnMFWRUJMTf9Q"]}]"#,
        r#"[{"tool":"t","max_calls":3,"per":"60m"}]"#,
        "t",
        r#"{"x":"a@example.org"}"#,
        "",
        r#"{"structuredContent":{"people":[{"mail":"a@example.org"},{"mail":7,"é\"":1.0}]},"content":[{"type":"text","text":"{\"people\":[{\"mail\":\"b\"}]}"}]}"#,
    ],
];

pub(super) const SANDBOX: Samples = &[
    &["id\x01\0\0\x01\0\0\0\0\0\0\x01a\x07example\0\0\x1c\0\x01"],
    &["\x02\0\0P\x7f\0\0\x01\0\0\0\0\0\0\0\0"],
    &["\x0a\0\0P\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01\0\0\0\0"],
    &["\x01\0/run/socket\0"],
    &["/usr/bin/env -S node --flag"],
    &["a.example", r#"{"text":"see <https://user@a.example:443/x>, or git@a.example:y"}"#],
    &["/nonexistent/a/b", r#"["file:///nonexistent/a/../a","~/a/b"]"#],
    &[
        "1 0 8:0 / / rw\n2 1 8:0 /home/u /srv/a\\040b ro\n3 2 0:9 / /srv/a\\040b/.aws rw\n",
        "/home/u/.ssh",
    ],
    &[
        "  sl  local_address rem_address st\n 0: 0100007F:1234 0100007F:0050 01 0:0 00:0 0 1000 0 77 1\n",
    ],
    &["Include=config.d/* \"~/a b\" # c"],
    &["unix:path=/run/bus,guid=1;unix:abstract=a", "/run"],
    &["/srv/keys:/home/u/.config", "/home/u/.aws"],
    &["sh -c A=1 exec docker run; npx a", "/srv"],
];

pub(super) const TERMS: Samples = &[
    &[
        "t",
        r#"[{"tool":"t","max_calls":3,"per":"1h"}]"#,
        r#"[{"tool":"t","args":{"x":{"range":{"max":5}}},"others":"none","max_calls":2}]"#,
        "t",
        r#"{"x":1}"#,
    ],
    &[
        "t",
        r#"[{"tool":"t","args":{"x":{"not":{"eq":"b"}}},"approval":["@"]}]"#,
        r#"[{"tool":"t","args":{"x":{"prefix":"a"}}}]"#,
        "t",
        r#"{"x":"a","y":[1.50,{}]}"#,
    ],
    &[
        "t",
        r#"[{"tool":"source"},{"tool":"t","args":{"x":{"each":{"from":{"tool":"source","path":"$.a[-1]"}}}}}]"#,
        r#"[{"tool":"source"},{"tool":"t"}]"#,
        "t",
        r#"{"x":["c"]}"#,
        r#"{"structuredContent":{"a":["b","c"]}}"#,
    ],
    &[
        "a",
        r#"{"v":1,"aud":"urn:example:fs","tool":"t","arguments":"{\"x\":1}","under":"sha256-nRIE2VmKdMjL1JD7tbV7fXVgXxmv0GKnMFWRUJMTf9Q","caller":"c","subject":"ann","approvers":[],"groups":["leads"],"asked":1800000000}"#,
    ],
];
