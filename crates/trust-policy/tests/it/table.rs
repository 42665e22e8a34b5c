use toolbound_trust_policy::{
    Effect, Egress, HostKind, Labels, Provenance, Ruling, Sensitivity, decide,
};

fn all_labels() -> Vec<Labels> {
    let mut all = Vec::new();
    for &effect in Effect::ALL {
        for &egress in Egress::ALL {
            for &data_sensitivity in Sensitivity::ALL {
                all.push(Labels::new(effect, egress, data_sensitivity));
            }
        }
    }
    all
}

fn table(host: HostKind) -> String {
    let row = |head: String, cells: Vec<&str>, reasons: String| {
        let cells: String = cells.iter().map(|cell| format!("{cell:12}")).collect();
        format!("{head:36}{cells}{reasons}\n")
    };
    let columns = Provenance::ALL.iter().map(|provenance| provenance.as_str()).collect();
    let head = format!("{:12}{:9}{}", "effect", "egress", "data");
    let mut text = row(head, columns, "reasons when unsigned".into());
    for labels in all_labels() {
        let rulings: Vec<_> = Provenance::ALL.iter().map(|&p| decide(&labels, p, host)).collect();
        let cells = rulings.iter().map(|ruling| ruling.decision().as_str()).collect();
        let head = format!("{:12}{:9}{}", labels.effect, labels.egress, labels.data_sensitivity);
        text += &row(head, cells, codes(&decide(&labels, Provenance::Unsigned, host)));
    }
    text
}

fn codes(ruling: &Ruling) -> String {
    let codes: Vec<_> = ruling.reasons().iter().map(|reason| reason.code()).collect();
    codes.join(" ").replace("policy.", "")
}

#[test]
fn interactive() {
    insta::assert_snapshot!(table(HostKind::Interactive));
}

#[test]
fn autonomous() {
    insta::assert_snapshot!(table(HostKind::Autonomous));
}

#[test]
fn an_unknown_publisher_has_a_reason_of_its_own() {
    let ruling = decide(&Labels::MOST_RESTRICTIVE, Provenance::Unknown, HostKind::Interactive);
    assert_eq!(codes(&ruling), "destructive external-egress secret-data unknown-publisher");
}

#[test]
fn more_risk_or_less_provenance_never_gives_more_privilege() {
    let mut cases = Vec::new();
    for labels in all_labels() {
        for &provenance in Provenance::ALL {
            for &host in HostKind::ALL {
                let Labels { effect, egress, data_sensitivity, .. } = labels;
                let rank = [
                    effect as u8,
                    egress as u8,
                    data_sensitivity as u8,
                    provenance as u8,
                    host as u8,
                ];
                cases.push((rank, decide(&labels, provenance, host).decision()));
            }
        }
    }
    for (low, low_decision) in &cases {
        for (high, high_decision) in &cases {
            if low.iter().zip(high).all(|(low, high)| low <= high) {
                assert!(low_decision <= high_decision, "{low:?} against {high:?}");
            }
        }
    }
}

#[test]
fn only_a_pin_or_an_allow_list_names_a_signer_in_advance() {
    let configured = Provenance::ALL.iter().filter(|provenance| provenance.is_configured());
    assert_eq!(Vec::from_iter(configured), [&Provenance::Pinned, &Provenance::Allowlisted]);
}
