use serde_json::Value;
use toolbound_jose::{PrivateKey, Typ};

#[test]
#[ignore = "needs the shared fixtures"]
fn the_rfc_8037_example_verifies_and_is_reproduced() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/fixtures");
    let file = std::fs::read(format!("{folder}/jose/rfc8037-ed25519.json")).unwrap();
    let example: Value = serde_json::from_slice(&file).unwrap();
    let key = PrivateKey::from_jwk(example["input"]["key"].to_string().as_bytes()).unwrap();
    let payload = example["input"]["payload"].as_str().unwrap().as_bytes();
    let compact = example["output"]["compact"].as_str().unwrap();

    assert_eq!(key.public().verify_compact(Typ::NONE, compact).unwrap().payload(), payload);
    assert_eq!(key.sign_compact(Typ::NONE, payload), compact);
    // RFC 8037, appendix A.3.
    assert_eq!(
        key.public().thumbprint().to_string(),
        "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k"
    );
}
