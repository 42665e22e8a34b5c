//! Canonicalising and verifying a real server's tools.

use std::hint::black_box;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;
use serde_json::Value;
use toolbound_declarations::{Bundle, Issue, Listing, ManifestDraft};
use toolbound_jcs::{Digest, Document};
use toolbound_jose::{Algorithm, KeySet, PrivateKey, Typ};

use super::ROUNDS;
use crate::Setup;
use crate::report::Figure::Time;
use crate::report::{Report, Target};
use crate::timing::{Side, compare, side};

/// The catalogue as a server would send it: on one line, with its keys in the server's order.
fn catalogue(setup: &Setup) -> Result<String> {
    let file = std::fs::read_to_string(&setup.catalogue).with_context(|| {
        let path = setup.catalogue.display();
        format!("cannot read {path}; give a `tools/list` result as --catalogue")
    })?;
    Ok(compact(&file))
}

pub(super) fn canonical(setup: &Setup, report: &mut Report) -> Result<()> {
    let catalogue = catalogue(setup)?;
    let document = Document::parse(catalogue.as_bytes())?;
    let wire = document.root().get("tools").context("the catalogue has no `tools`")?.raw();
    let tools: Value = serde_json::from_str(wire)?;
    let expected = serde_jcs::to_vec(&tools)?;
    let check = |bytes: Vec<u8>| {
        ensure!(bytes == expected, "the canonical bytes differ");
        Ok(())
    };
    let [from_bytes, from_value, theirs] = compare(
        ROUNDS,
        [
            side(|| check(toolbound_jcs::canonicalize(black_box(wire.as_bytes()))?)),
            side(|| check(toolbound_jcs::to_vec(black_box(&tools))?)),
            side(|| check(serde_jcs::to_vec(black_box(&tools))?)),
        ],
    )?;
    let work =
        format!("Canonical bytes of a {} KB listing, from wire bytes", expected.len() / 1000);
    let beside = ("serde_jcs, from a `Value`", Time(theirs));
    report.row(&work, Time(from_bytes), beside, Target::Faster(5.0));
    report.row(
        "The same from a `Value`, which the guard never has",
        Time(from_value),
        beside,
        Target::None,
    );
    Ok(())
}

/// The JSON less the white space between its tokens.
fn compact(json: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let keep = |c: &char| {
        in_string ^= *c == '"' && !escaped;
        escaped = *c == '\\' && !escaped;
        in_string || !c.is_ascii_whitespace()
    };
    json.chars().filter(keep).collect()
}

pub(super) fn signed(setup: &Setup, report: &mut Report) -> Result<()> {
    let listing = catalogue(setup)?;
    for algorithm in [Algorithm::Es256, Algorithm::EdDsa] {
        let [ours, floor] = compare(ROUNDS, verifying(&listing, algorithm)?)?;
        report.row(
            &format!("Parsing and verifying that listing, signed with {algorithm}"),
            Time(ours),
            ("one serde_json scan, SHA-256 and one signature", Time(floor)),
            Target::AtMost(2.0),
        );
    }
    Ok(())
}

/// Verifying a signed bundle of the listing, and the least that any verifier must do.
pub(super) fn verifying(listing: &str, algorithm: Algorithm) -> Result<[Side<'static>; 2]> {
    let listing = Listing::parse(listing.as_bytes())?;
    let listing = listing.iter().map(|tool| tool.stamped("1")).collect::<Result<Listing, _>>()?;
    let now = SystemTime::now();
    let draft = ManifestDraft::new(
        "urn:example:forge".parse()?,
        "https://example.com/publisher.json",
        "2025-11-25",
        Issue { at: now, lifetime: Duration::from_secs(3600), nonce: [0; 16] },
    );
    let key = PrivateKey::from_random(algorithm, &[1; 32])?;
    let keys = KeySet::from_iter([key.public().clone()]);
    let bundle = compact(&draft.sign(listing, &key)?.to_json());

    let verify = {
        let keys = keys.clone();
        move |bundle: &str| -> Result<()> {
            black_box(Bundle::parse(bundle.as_bytes())?.verify(&keys, &draft.server, now)?);
            Ok(())
        }
    };
    let edited = bundle.replacen(r#""description":""#, r#""description":"!"#, 1);
    ensure!(verify(&edited).is_err(), "an edited listing verified");

    let (bytes, jws) =
        (bundle.clone(), key.sign_detached(Typ::NONE, Digest::of(&bundle).as_bytes()));
    let floor = side(move || {
        serde_json::from_slice::<IgnoredAny>(black_box(bytes.as_bytes()))?;
        keys.verify_detached(Typ::NONE, &jws, Digest::of(black_box(&bytes)).as_bytes())?;
        Ok(())
    });
    Ok([side(move || verify(black_box(&bundle))), floor])
}
