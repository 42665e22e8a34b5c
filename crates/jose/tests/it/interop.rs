//! npm's `jose` as an independent implementation, in both directions.

use std::{path::PathBuf, process::Command};

use serde_json::{Value, json};
use toolbound_jose::{KeySet, PrivateKey, Typ};

use crate::{ALGORITHMS, key};

const PEER: &str = r#"
import * as jose from "jose";
const { alg, jwk, jws } = JSON.parse(process.argv[1]);
const [header, , signature] = jws.split(".");
const key = await jose.importJWK(jwk);
const verifies = (text) => jose
  .flattenedVerify({ protected: header, payload: jose.base64url.encode(text), signature }, key)
  .then(() => true, () => false);
const pair = await jose.generateKeyPair(alg, { extractable: true });
const signed = await new jose.FlattenedSign(new TextEncoder().encode("théirs"))
  .setProtectedHeader({ alg, typ: "test+jws" }).sign(pair.privateKey);
console.log(JSON.stringify({
  verdicts: [await verifies("öurs"), await verifies("edited")],
  thumbprint: await jose.calculateJwkThumbprint(jwk),
  jws: `${signed.protected}..${signed.signature}`,
  keys: [await jose.exportJWK(pair.publicKey)],
  secret: await jose.exportJWK(pair.privateKey),
}));
"#;

#[test]
#[ignore = "run by cargo xtask interop"]
fn npm_jose_agrees_in_both_directions() {
    let folder = PathBuf::from(std::env::var_os("TOOLBOUND_INTEROP").unwrap());
    let typ = Typ::new("test+jws");
    for algorithm in ALGORITHMS {
        let key = key(algorithm, 5);
        let input = json!({"alg": algorithm.as_str(), "jwk": key.public(), "jws": key.sign_detached(typ, "öurs".as_bytes())});
        let output = Command::new(folder.join("bin/node"))
            .args(["--input-type=module", "--eval", PEER, &input.to_string()])
            .current_dir(folder.join("npm"))
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let peer: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(peer["verdicts"], json!([true, false]));
        assert_eq!(peer["thumbprint"], key.public().thumbprint().to_string());

        let keys = KeySet::parse(&output.stdout).unwrap();
        let verified =
            keys.verify_detached(typ, peer["jws"].as_str().unwrap(), "théirs".as_bytes()).unwrap();
        let secret = PrivateKey::from_jwk(peer["secret"].to_string().as_bytes()).unwrap();
        assert_eq!(verified.signer(), secret.public());
    }
}
