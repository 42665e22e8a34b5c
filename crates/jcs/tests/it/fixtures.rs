use std::fs;
use std::path::Path;

#[test]
#[ignore = "needs the shared fixtures"]
fn the_rfc_authors_samples_hold() {
    let folder = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/fixtures/jcs"));
    let mut samples = 0;
    for entry in fs::read_dir(folder.join("input")).unwrap() {
        let entry = entry.unwrap();
        let canonical = toolbound_jcs::canonicalize(&fs::read(entry.path()).unwrap()).unwrap();
        let expected = fs::read(folder.join("output").join(entry.file_name())).unwrap();
        assert_eq!(canonical, expected, "{:?}", entry.file_name());
        samples += 1;
    }
    assert!(samples >= 6);
}
