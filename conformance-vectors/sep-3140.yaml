# SEP-3140, by Omkar Parkhe: one entry for each keyword, in the order of the text. README.md has the format.
version: 1
requirements:
  - section: Abstract
    level: MUST
    says: MCP's rule that annotations are not to be trusted.
    excluded: A quotation of, or a remark on, MCP itself. It asks nothing.

  - section: The gap
    level: MUST
    says: The same rule again.
    excluded: A quotation of, or a remark on, MCP itself. It asks nothing.
  - section: The gap
    level: MUST
    says: That rule cannot be met today.
    excluded: A quotation of, or a remark on, MCP itself. It asks nothing.

  - section: Who is affected
    level: SHOULD
    says: MCP's advice to keep a person able to refuse a call.
    excluded: A quotation of, or a remark on, MCP itself. It asks nothing.

  - section: Canonicalization
    level: MUST
    says: What is hashed or signed is first put in RFC 8785 form.
    vectors: [jcs/*, declarations/hash/*, declarations/verify/reordered]

  - section: Signed capability manifest
    level: MUST
    says: A manifest names the very server that the client is talking to.
    vectors: [declarations/verify/other-server, declarations/uri/*, guard/verify/other-server/*]

  - section: Signing-key and publisher discovery
    level: MUST
    says: Keys and publisher documents are fetched over HTTPS, from public addresses, with the checked address pinned.
    vectors: [capabilities/address/*]
    tests:
      - transport::special_addresses_are_refused_in_any_spelling_before_any_connection
      - transport::over_tls_the_checked_address_is_the_one_reached
      - transport::each_redirect_is_checked_and_time_is_capped
      - cli::a_server_neither_vouches_for_another_origin_nor_picks_a_private_address
    deviation: An origin or a private range that the operator wrote in the config is exempt from the address check.

  - section: Change semantics
    level: MUST
    says: After a material change, the new manifest is verified.
    vectors: [guard/change/not-signed-again/*, regate/signed/tampered-description, regate/signed/tampered-label]
  - section: Change semantics
    level: MUST
    says: The changed declaration is gated again before any use.
    vectors:
      - guard/change/description/*
      - guard/change/inputSchema/*
      - guard/change/annotations/*
      - guard/change/trust/*
      - regate/listing/approved-again
  - section: Change semantics
    level: MUST NOT
    says: No material change is taken on unnoticed.
    vectors: [guard/change/unannounced/*, guard/unsigned/rug-pull/*, guard/unsigned/prompt-changes/*, regate/member/*]

  - section: Client verification and trust policy
    level: SHOULD
    says: With a person present, a risky tool without provenance draws a prompt and a warning.
    vectors: [policy/decide/destructive/none/public/unsigned/interactive, guard/unsigned/needs-consent/*]
    tests: [cli::first_sight]
    deviation: The prompt is `toolbound approve`, in a terminal and before the tool is listed. A host has no way to show it.
  - section: Client verification and trust policy
    level: SHOULD
    says: With nobody present, such a tool is denied unless the operator says otherwise.
    vectors: [policy/decide/destructive/none/public/unsigned/autonomous, guard/verify/autonomous-host-denies-unsigned/*]
    tests: [cli::an_autonomous_host_needs_allow_unsigned]

  - section: Capability conformance
    level: MUST NOT
    says: A capability claim that nothing enforces or attests is no guarantee.
    tests:
      - regate::a_high_risk_tool_needs_to_have_been_exercised_by_a_trusted_verifier
      - regate::a_servers_own_labels_are_hints_and_the_operators_count
      - cli::the_signer_its_grants_and_a_new_key_are_shown
      - cli::what_cannot_be_enforced_stops_the_launch_until_it_is_accepted_by_name
  - section: Capability conformance
    level: SHOULD
    says: Such a tool is gated by the risk that it states.
    vectors: [policy/assess/*, policy/decide/*]
  - section: Capability conformance
    level: SHOULD
    says: A local server's signed block becomes its sandbox.
    vectors: [capabilities/files/*, capabilities/network/*, capabilities/block/*]
    tests:
      - sandbox::nothing_outside_the_grant_is_read_or_changed
      - sandbox::only_declared_hosts_and_ports_are_reached
      - sandbox::threads_run_but_processes_need_the_grant
      - sandbox::hidden_variables_and_the_callers_descriptors_stay_hidden
      - cli::a_signed_servers_first_listing_is_confined
      - cli::the_operators_block_caps_a_signed_one_without_blaming_the_server
      - cli::a_tool_borrows_its_neighbours_grant_unless_tools_are_isolated
    docs: [docs/concepts/sandbox.md, docs/reference/sandbox.md]
    deviation: On Linux only. A block grants nothing until it is approved, and the operator's block caps it. Unless tools are isolated, one process runs under the union of their blocks.
  - section: Capability conformance
    level: SHOULD
    says: What a server is seen to do is compared with its block as it runs.
    vectors: [capabilities/reconcile/*]
    tests:
      - cli::a_quarantine_binds_other_guards_and_restarts_until_approve_releases_it
      - cli::a_violation_outside_any_call_quarantines_the_whole_server
  - section: Capability conformance
    level: MUST
    says: A tool that exceeds its block is no longer trusted.
    tests:
      - regate::consent_can_end_a_quarantine_but_not_a_revocation
      - cli::a_quarantine_binds_other_guards_and_restarts_until_approve_releases_it
      - cli::what_the_caller_named_does_not_count
    deviation: An access that the call's own arguments named is blocked but does not count against the tool, or any caller could have it quarantined.
  - section: Capability conformance
    level: SHOULD
    says: The violation is reported.
    tests: [cli::a_quarantine_binds_other_guards_and_restarts_until_approve_releases_it]

  - section: Secondary
    level: MUST
    says: A server's metadata says whether it demands authentication.
    tests: [transport::a_refusal_says_where_to_sign_in, cli::going_without_authentication_must_be_chosen, cli::a_loopback_listener_says_that_it_needs_no_token]
  - section: Secondary
    level: MUST
    says: A client shows that posture.
    tests: [trust-policy::only_a_boolean_declares_a_posture, cli::an_unauthenticated_third_party_is_warned_of_or_denied]
  - section: Secondary
    level: SHOULD
    says: An interactive host warns of an open third-party server.
    vectors: [policy/auth/open-interactive, policy/auth/undeclared]
    tests: [cli::an_unauthenticated_third_party_is_warned_of_or_denied]
  - section: Secondary
    level: SHOULD
    says: An autonomous host refuses one, unless the operator opts in.
    vectors: [policy/auth/open-autonomous, policy/auth/open-opted-in]
    tests: [cli::an_unauthenticated_third_party_is_warned_of_or_denied]
  - section: Secondary
    level: SHOULD
    says: A server on HTTP checks OAuth tokens by default.
    tests: [transport::only_a_token_from_the_issuer_for_this_audience_passes, cli::going_without_authentication_must_be_chosen]
    deviation: On a loopback address, a listener with no issuer serves without tokens.
  - section: Secondary
    level: MUST
    says: Serving without tokens takes an explicit `noauth`.
    tests: [cli::going_without_authentication_must_be_chosen]
    deviation: "`noauth` is demanded only on an address that other machines can reach."

  - section: Relationship to existing work
    level: SHOULD
    says: A manifest ties in with the server's card, if it has one.
    excluded: Neither the card nor the tie has a format in the proposal. Identity comes from the publisher document.

  - section: Open questions
    level: MUST
    says: Whether re-gating should bind every client.
    excluded: An open question. toolbound re-gates on both kinds of host.
  - section: Open questions
    level: MUST
    says: Or only the autonomous ones.
    excluded: An open question, not a requirement.
  - section: Open questions
    level: MUST
    says: How much an attestation has to cover.
    excluded: An open question, not a requirement.

  - section: Conformance
    level: MUST
    says: Each keyword of this kind is to be traced.
    excluded: It names a keyword while asking for this file.
  - section: Conformance
    level: MUST NOT
    says: And of this.
    excluded: It names a keyword while asking for this file.
  - section: Conformance
    level: SHOULD
    says: And of this.
    excluded: It names a keyword while asking for this file.
  - section: Conformance
    level: SHOULD NOT
    says: And of this.
    excluded: It names a keyword while asking for this file.
  - section: Conformance
    level: MUST NOT
    says: The rule on unattested claims is to be traced too.
    excluded: It points to the first entry of Capability conformance.

  - section: Security Implications
    level: SHOULD
    says: A publisher's document holds the history of its keys.
    vectors: [declarations/key-life/*]
    tests: [declarations::the_document_is_also_a_key_set_and_keeps_its_history]
  - section: Security Implications
    level: MUST NOT
    says: An unenforced, unattested claim is, again, no guarantee.
    tests:
      - regate::a_high_risk_tool_needs_to_have_been_exercised_by_a_trusted_verifier
      - regate::a_servers_own_labels_are_hints_and_the_operators_count
      - cli::the_signer_its_grants_and_a_new_key_are_shown
      - cli::what_cannot_be_enforced_stops_the_launch_until_it_is_accepted_by_name
