use toolbound_trust_policy::{Labels, decide};

#[test]
#[ignore = "needs the shared fixtures"]
fn every_row_of_the_policy_table_holds() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/fixtures/policy.csv");
    let table = std::fs::read_to_string(path).unwrap();
    let rows: Vec<Vec<_>> = table.lines().skip(1).map(|row| row.split(',').collect()).collect();
    assert_eq!(rows.len(), 360);
    for row in rows {
        let labels =
            Labels::new(row[0].parse().unwrap(), row[1].parse().unwrap(), row[2].parse().unwrap());
        let ruling = decide(&labels, row[3].parse().unwrap(), row[4].parse().unwrap());
        assert_eq!(ruling.decision().as_str(), row[5], "{row:?}");
    }
}
