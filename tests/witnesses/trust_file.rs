//! Trust files as people write them.

use super::*;

fn exported() -> Witnessed {
    let log = Witnessed::with_calls();
    log.witnesses[2].state().answer = Some((500, String::new()));
    log.checkpoint().ok();
    log.export("b.json", &[]).ok();
    log
}

#[test]
fn groups_nest_and_a_file_may_be_saved_in_any_usual_way() {
    let log = exported();
    for (quorum, is_reached) in [
        ("quorum w0", true),
        ("quorum w2", false),
        ("group g all w0 w1 w2\nquorum g", false),
        ("group a any w1 w2\ngroup b all a w0\nquorum b", true),
        ("group a any w0 w1\ngroup b all a w2\nquorum b", false),
        ("\n  # ours\n\tGroup  g\tALL w0 w1 \n\nQUORUM g", true),
    ] {
        log.write(
            "trust.txt",
            format!("\u{feff}{}", log.trust_file(quorum).replace('\n', "\r\n")),
        );
        assert_eq!(log.verdict(&["b.json"])["ok"], is_reached, "{quorum}");
    }
}

#[test]
fn with_no_quorum_nothing_is_called_witnessed() {
    let log = exported();
    log.write("trust.txt", log.trust_file("quorum none"));
    let verify = ["verify", "b.json", "--trust", "trust.txt"];
    log.run(&verify).ok().says("but not witnessed");
    assert_eq!(log.passes(&["b.json"])["witnessed"]["records"], 0);
    log.command(&verify)
        .args(["--max-delay", "1h"])
        .run()
        .exits(2)
        .says("asks for no quorum");
    log.run(&["verify", "b.json", "--max-delay", "1h"])
        .exits(2)
        .says("--trust");
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let log = exported();
    let key = log.witnesses[0].signer.verifier_key();
    let renamed = witness::NoteSigner {
        name: "renamed".to_owned(),
        ..log.witnesses[0].signer.clone()
    };
    let log_key = log.log_line.replace("log ", "");
    for (lines, words) in [
        (String::new(), "it has no quorum"),
        ("quorum w0\nquorum w1".to_owned(), "line 6: there is a second"),
        ("quorum W0".to_owned(), "line 5: no earlier line defines `W0`"),
        ("quorum w0 # ours".to_owned(), "a line of its own"),
        ("group g 3 w0 w1".to_owned(), "from 1 to 2"),
        ("group g 0 w0 w1".to_owned(), "from 1 to 2"),
        ("group g 2 w0 w0".to_owned(), "`w0` is a member twice"),
        ("group g 1 w0\ngroup h 2 g w0".to_owned(), "`w0` is a member twice"),
        ("group w0 1 w1".to_owned(), "is taken"),
        ("group none 1 w1".to_owned(), "is taken"),
        (format!("witness again {}", renamed.verifier_key()), "has the same key"),
        (format!("witness x {}", key.replace("w0", "w9")), "mistyped"),
        (format!("witness x {log_key}"), "type is 0x04"),
        (format!("log {key}"), "type is 0x01"),
        ("witness x y".to_owned(), "NAME+ID+BASE64"),
        ("-----BEGIN PUBLIC KEY-----".to_owned(), "no line of a trust file"),
    ] {
        log.write("trust.txt", log.trust_file(&lines));
        log.run(&["verify", "b.json", "--trust", "trust.txt"])
            .exits(2)
            .says(words);
    }
    log.write("trust.txt", "quorum none");
    log.checkpoint().exits(2).says("names no log");
    log.run(&["keygen", "--out", "x.pem", "--origin", "a b"])
        .exits(2)
        .says("origin");
    assert!(!log.path("x.pem").exists());
}
