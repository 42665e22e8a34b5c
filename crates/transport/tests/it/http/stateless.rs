use tokio::task::JoinHandle;
use toolbound_transport::http::check_param_headers;
use toolbound_transport::{Context, Message};

use super::*;

const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

pub(super) fn post(
    listener: &Listener,
    message: &Value,
    more: &[(&str, &str)],
) -> JoinHandle<Answer> {
    let usual = [
        ("mcp-protocol-version", "2026-07-28"),
        ("mcp-method", message["method"].as_str().unwrap()),
        ("mcp-name", message["params"]["name"].as_str().unwrap_or_default()),
    ];
    let usual = usual.iter().filter(|(name, _)| more.iter().all(|(other, _)| other != name));
    let headers: Vec<_> = usual.chain(more).copied().collect();
    tokio::spawn(http(listener.local_addr(), "POST /mcp", &headers, &message.to_string()))
}

#[tokio::test]
async fn clients_with_the_same_id_and_token_share_a_link_and_stay_apart() {
    let listener = listen(|_| {});
    let call = |name| {
        stateless("same", "tools/call", json!({"name": name, "_meta": {"progressToken": 1}}))
    };
    let first = post(&listener, &call("first"), &[]);
    let mut link = soon(listener.accept()).await.unwrap().link;
    let a = receive(&mut link).await;
    let second = post(&listener, &call("second"), &[]);
    let b = receive(&mut link).await;
    assert_ne!(a["id"], b["id"]);

    // Neither a client's cancellation nor a log line that names no request reaches the other.
    let cancel = notification("notifications/cancelled", json!({"requestId": a["id"]}));
    assert_eq!(post(&listener, &cancel, &[]).await.unwrap().status, 202);
    assert!(tokio::time::timeout(Duration::from_millis(20), link.rx.recv()).await.is_err());
    send(&link, notification("notifications/message", json!({"data": "private"})));
    let token = &b["params"]["_meta"]["progressToken"];
    send(&link, notification("notifications/progress", json!({"progressToken": token})));
    send(&link, result(&b["id"], json!("b")));
    send(&link, result(&a["id"], json!("a")));

    assert_eq!(first.await.unwrap().json().await, result(&json!("same"), json!("a")));
    let mut second = second.await.unwrap();
    assert_eq!(second.event().await.unwrap()["params"]["progressToken"], 1);
    assert_eq!(second.event().await, Some(result(&json!("same"), json!("b"))));
    assert_eq!(second.event().await, None);
}

#[tokio::test]
async fn a_subscription_gets_its_own_id_back_and_hanging_up_cancels_it() {
    let listener = listen(|_| {});
    let answer = post(&listener, &stateless("mine", "subscriptions/listen", json!({})), &[]);
    let mut link = soon(listener.accept()).await.unwrap().link;
    let id = receive(&mut link).await["id"].clone();
    send(
        &link,
        notification("notifications/tools/list_changed", json!({"_meta": {SUBSCRIPTION: id}})),
    );
    let mut answer = answer.await.unwrap();
    assert_eq!(answer.event().await.unwrap()["params"]["_meta"][SUBSCRIPTION], "mine");
    drop(answer);
    let cancel = receive(&mut link).await;
    assert_eq!(
        (&cancel["method"], &cancel["params"]["requestId"]),
        (&json!("notifications/cancelled"), &id)
    );
}

#[tokio::test]
async fn hanging_up_before_any_answer_cancels_too() {
    let listener = listen(|_| {});
    let answer = post(&listener, &stateless(1, "ping", json!({})), &[]);
    let mut link = soon(listener.accept()).await.unwrap().link;
    let id = receive(&mut link).await["id"].clone();
    answer.abort();
    assert_eq!(receive(&mut link).await["params"]["requestId"], id);
}

#[tokio::test]
async fn a_log_message_reaches_only_the_request_that_it_is_tied_to() {
    let listener = listen(|_| {});
    let meta = json!({"io.modelcontextprotocol/logLevel": "debug"});
    let call = stateless(1, "tools/call", json!({"name": "t", "_meta": meta}));
    let gone = post(&listener, &call, &[]);
    let mut link = soon(listener.accept()).await.unwrap().link;
    receive(&mut link).await;
    gone.abort();
    assert_eq!(receive(&mut link).await["method"], "notifications/cancelled");

    let answer = post(&listener, &call, &[]);
    let id = receive(&mut link).await["id"].clone();
    let log = |data: &str| notification("notifications/message", json!({"data": data}));
    send(&link, log("the first client's"));
    let tied = Context::default().with_related(id.to_string());
    link.tx.send(Message::new(log("its own").to_string().into_bytes(), tied)).unwrap();
    send(&link, result(&id, json!("done")));
    let mut answer = answer.await.unwrap();
    assert_eq!(answer.event().await, Some(log("its own")));
    assert_eq!(answer.event().await, Some(result(&json!(1), json!("done"))));
}

#[tokio::test]
async fn headers_must_agree_with_the_body() {
    let listener = answer_all(listen(|_| {}));
    let call = stateless(5, "tools/call", json!({"name": "t"}));
    let wrong: [&[(&str, &str)]; 9] = [
        &[("mcp-method", "tools/list")],
        &[("mcp-method", "")],
        &[("mcp-name", "other")],
        &[("mcp-name", "")],
        &[("mcp-name", "=?base64?dA?=")],
        &[("mcp-name", "t"), ("mcp-name", "other")],
        &[("mcp-protocol-version", "2027-01-01")],
        &[("mcp-protocol-version", "2025-11-25"), ("mcp-session-id", "x")],
        &[("mcp-protocol-version", "")],
    ];
    for headers in wrong {
        let answer = post(&listener, &call, headers).await.unwrap();
        assert_eq!(answer.status, 400, "{headers:?}");
        assert_eq!(answer.json().await["error"]["code"], -32020, "{headers:?}");
    }
    assert_eq!(
        post(&listener, &call, &[("mcp-name", "=?base64?dA==?=")]).await.unwrap().status,
        200
    );

    let bare = post(&listener, &request(5, "ping"), &[]).await.unwrap().json().await;
    assert_eq!((&bare["id"], &bare["error"]["code"]), (&json!(5), &json!(-32602)));
    let initialize = stateless(1, "initialize", json!({}));
    assert_eq!(post(&listener, &initialize, &[]).await.unwrap().status, 404);
    let batch = http(listener.local_addr(), "POST /mcp", &[], &json!([call]).to_string()).await;
    assert_eq!(batch.refusal().await, (400, "http.bad-message".into()));
}

#[tokio::test]
async fn error_codes_choose_the_status_and_a_new_link_follows_one_that_ended() {
    let listener = listen(|_| {});
    for (code, hint, status) in [
        (-32601, None, 404),
        (-32020, None, 400),
        (-32021, None, 400),
        (-32022, None, 400),
        (-32602, None, 200),
        (-32001, None, 200),
        (-32602, Some(400), 400),
        (-32603, Some(401), 200),
    ] {
        let answer = post(&listener, &stateless(9, "ping", json!({})), &[]);
        let mut link = soon(listener.accept()).await.unwrap().link;
        let context = next(&mut link).await.into_parts().1;
        // With no id, as for a message that its reader could not parse.
        let error = json!({"id": null, "error": {"code": code, "message": "no"}}).to_string();
        link.tx
            .send(Message::new(error.into(), hint.into_iter().fold(context, Context::with_status)))
            .unwrap();
        drop(link);
        let answer = answer.await.unwrap();
        assert_eq!((answer.status, &answer.json().await["id"]), (status, &json!(9)), "{code}");
    }
}

#[tokio::test]
async fn through_a_relay_only_param_headers_go_upstream() {
    let upstream =
        Scripted::start(|seen| reply(200, AS_JSON, result(&seen.json()["id"], json!({})))).await;
    let listener = listen(|_| {});
    let headers =
        [("authorization", "Bearer hosts-own"), ("cookie", "hosts-own"), ("mcp-param-x", "1")];
    let answer = post(&listener, &stateless(1, "tools/call", json!({"name": "t"})), &headers);
    let (mut host, mut server) = (soon(listener.accept()).await.unwrap().link, upstream.link());
    server.tx.send(next(&mut host).await).unwrap();
    host.tx.send(next(&mut server).await).unwrap();
    assert_eq!(answer.await.unwrap().status, 200);
    assert_eq!(upstream.seen()[0].header("mcp-param-x"), Some("1"));
    assert!(!format!("{:?}", upstream.seen()).contains("hosts-own"));
}

#[test]
fn param_headers_are_checked_against_the_schema() {
    let schema = r#"{"properties":{"s":{"type":"string","x-mcp-header":"S"},
        "n":{"type":"integer","x-mcp-\u0068eader":"N"}}}"#;
    let cases: [(&[_], _, _); 12] = [
        (&[], "{}", true),
        (&[("unknown", "x")], r#"{"s":null}"#, true),
        (&[("s", "=?base64?w6k=?=")], r#"{"s":"\u00e9"}"#, true),
        (&[("n", "42.0")], r#"{"n":42}"#, true),
        (&[("s", "42.0")], r#"{"s":"42"}"#, false),
        (&[("n", "9007199254740992")], r#"{"n":9007199254740993}"#, false),
        (&[], r#"{"s":"a"}"#, false),
        (&[("s", "a")], "{}", false),
        (&[("s", "A")], r#"{"s":"a"}"#, false),
        (&[("s", "a"), ("s", "a")], r#"{"s":"a"}"#, false),
        (&[("s", "=?base64?YQ?=")], r#"{"s":"a"}"#, false),
        (&[("s", "a")], r#"{"s":"a","s":"b"}"#, false),
    ];
    for (headers, arguments, agree) in cases {
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let context = Context::default().with_param_headers(headers);
        assert_eq!(
            check_param_headers(&context, schema, Some(arguments)).is_ok(),
            agree,
            "{context:?} {arguments}"
        );
        assert_eq!(check_param_headers(&Context::default(), schema, Some(arguments)), Ok(()));
    }
}
