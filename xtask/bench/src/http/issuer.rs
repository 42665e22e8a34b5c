//! An OAuth issuer that publishes one key, and signs a token for anyone.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use anyhow::Result;
use serde_json::json;
use toolbound_jose::{Algorithm, PrivateKey, Typ};

pub(crate) struct Issuer {
    key: PrivateKey,
    url: String,
}

impl Issuer {
    /// It serves until this program ends.
    pub(crate) fn start() -> Result<Self> {
        let key = PrivateKey::from_random(Algorithm::Es256, &[1; 32])?;
        let socket = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}", socket.local_addr()?);
        let keys = format!(r#"{{"keys":[{}]}}"#, key.public().to_jwk());
        std::thread::spawn(move || {
            for mut stream in socket.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let _fails_the_row =
                    write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{keys}");
            }
        });
        Ok(Self { key, url })
    }

    /// The flags with which a gateway takes its tokens.
    pub(crate) fn flags(&self) -> [&str; 8] {
        ["--issuer", &self.url, "--issuer-jwks", &self.url, "--audience", "team", "--scope", "mcp"]
    }

    /// The header line of this caller.
    pub(crate) fn header(&self, caller: usize) -> String {
        let claims = json!({
            "iss": self.url, "aud": "team", "scope": "mcp", "exp": 1_u64 << 40,
            "sub": caller.to_string(), "groups": ["staff"],
        });
        let token = self.key.sign_compact(Typ::new("at+jwt"), claims.to_string().as_bytes());
        format!("authorization: Bearer {token}\r\n")
    }
}
