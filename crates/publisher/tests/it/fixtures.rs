use toolbound_declarations::{Bundle, Listing};
use toolbound_publisher::{LabelsFile, Notice, Source};

use crate::{keys, listing, rig::Rig, signer, start, verify};

#[test]
#[ignore = "needs the shared fixtures"]
fn every_catalogue_is_drafted_signed_and_served() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/fixtures/catalogues");
    let files: Vec<_> = std::fs::read_dir(folder).unwrap().collect();
    assert!(files.len() >= 16);
    for file in files {
        let json = std::fs::read(file.unwrap().path()).unwrap();
        let live = Listing::parse(&json).unwrap();
        let labels = LabelsFile::parse(&LabelsFile::draft(&live)).unwrap();
        let release = signer().with_labels(labels).sign(&live, start()).unwrap();
        assert!(!release.notices.iter().any(Notice::is_warning), "{:?}", release.notices);

        let bundle = Bundle::parse(release.json.as_bytes()).unwrap();
        let mut rig = Rig::new(Source::from_bundle(&bundle, &keys(1), start()).unwrap().session());
        rig.declares = serde_json::from_slice(&json).unwrap();
        let tools = rig.get("tools/list");
        verify(&rig.get("declarations/manifest"), &[&tools], start());
        assert_eq!(listing(&tools).len(), rig.declares["tools"].as_array().unwrap().len());
    }
}
