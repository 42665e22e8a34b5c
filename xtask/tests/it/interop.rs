use crate::vectors;

#[test]
#[ignore = "run by cargo xtask interop"]
fn an_implementation_on_nodes_libraries_passes_three_suites() {
    let adapter = r#""$TOOLBOUND_INTEROP/bin/node" "$TOOLBOUND_INTEROP/adapter/adapter.ts""#;
    let run = |args: &[&str]| {
        let (status, printed) = vectors(&[args, &["--against", adapter]].concat());
        assert_eq!(status, 0, "{printed}");
        printed
    };
    // It may skip our rulings on key rotation, and nothing else.
    run(&["declarations"]);
    for table in [run(&["jcs", "jose"]), run(&["declarations", "--spec-only"])] {
        let rows = Vec::from_iter(table.lines().skip(1));
        assert!(!rows.is_empty() && rows.iter().all(|row| row.ends_with(" 0")), "{table}");
    }
}
