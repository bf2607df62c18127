//! The report, the console and `show` say how much is witnessed, by whom and how soon.

use super::*;
use crate::approvals::console::Console;

#[test]
fn the_report_has_the_witnesses_only_if_they_were_checked() {
    let log = Witnessed::with_calls();
    log.set_clocks([7260; 3]);
    log.checkpoint().ok();
    log.export("b.json", &[]).ok();
    log.run(&["report", "b.json", "--trust", "trust.txt"]).ok();
    let page = log.read("report.html");
    for part in [
        "<h1>Verified and witnessed",
        "5 of 5 records",
        "<code>w2</code>",
        "within 2h",
        ORIGIN,
    ] {
        assert_has(&page, part);
    }
    log.run(&["report", "b.json"]).ok();
    assert_has(&log.read("report.html"), "not checked: no trust file was given");
    log.run(&["report", "b.json", "--trust", "trust.txt", "--max-delay", "1h"])
        .exits(1);
    assert_has(&log.read("report.html"), "longer than --max-delay");
}

#[test]
fn the_console_and_show_follow_the_checkpoints() {
    let log = Witnessed::with_calls();
    let console = Console::opened(&log);
    console.page_with("/activity", "No record is witnessed");
    log.set_clocks([7260; 3]);
    log.checkpoint().ok();
    log.make_calls(1);
    let page = console.page_with("/activity", "5 of 8 records witnessed");
    assert_has(&page, "`w0`, `w1`, `w2`");
    assert_has(&page, "The longest wait for one was 2h");
    console.page_with("/calls/1", "`w2`, after 2h");
    console.page_with("/calls/6", "not yet");
    log.run(&["show", "1"]).ok().says("`w2`, after 2h");
    assert_eq!(log.run(&["show", "3", "--json"]).ok().json()["checkpoint"]["size"], 5);
}
