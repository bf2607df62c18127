//! `metamcp model`, as far as it can be tested with no model. The interop suite has the real one.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

use serde_json::json;

use super::{listed, search, tool, tools};
use crate::support::{Client, Project, Ran, Run, assert_has};

const FOLDER: &str = "home/.cache/metamcp/models/all-MiniLM-L6-v2";

/// A hub on loopback that gives every request the same `answer`: its URL, and the first line of each request.
fn hub(answer: &'static str, is_endless: bool) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (note, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let _ = note.send(head[0].clone());
            let _ = stream.write_all(answer.as_bytes());
            while is_endless && stream.write_all(&[b'x'; 4096]).is_ok() {}
        }
    });
    (url, requests)
}

fn fetch(project: &Project, endpoint: &str) -> Ran {
    project.command(&["model", "fetch"]).env("HF_ENDPOINT", endpoint).run()
}

#[test]
fn a_download_that_is_not_the_pinned_file_is_refused_and_nothing_is_kept() {
    for is_endless in [false, true] {
        let project = Project::empty();
        let (url, requests) = hub("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{}", is_endless);
        fetch(&project, &format!("{url}/mirror/"))
            .exits(2)
            .says("tokenizer.json")
            .says("it is not the pinned file")
            .says("--from");
        assert_has(
            &requests.recv().unwrap(),
            "GET /mirror/Xenova/all-MiniLM-L6-v2/resolve/751bff37182d3f1213fa05d7196b954e230abad9/tokenizer.json ",
        );
        assert!(project.files("home").is_empty());
    }
}

#[test]
fn a_hub_that_refuses_is_named_without_its_credential() {
    let (url, _requests) = hub("HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n", false);
    fetch(&Project::empty(), &url.replace("//", "//me:hunter2@"))
        .exits(2)
        .says(&format!("from {url}: the answer is HTTP 403"))
        .never_says("hunter2");
    fetch(&Project::empty(), "hub.example")
        .exits(2)
        .says("HF_ENDPOINT is not an http or https URL");
}

#[test]
fn a_copy_is_checked_as_a_download_is() {
    let project = Project::empty();
    let fetch = || project.run(&["model", "fetch", "--from", "copy"]).exits(2);
    fetch().says("copy/tokenizer.json").says("onnx/model.onnx");
    project.write("copy/tokenizer.json", vec![b' '; 711_661]);
    fetch().says("it is not the pinned file");
    assert!(project.files("home").is_empty());
}

#[test]
fn nothing_but_model_fetch_downloads_it() {
    let (url, requests) = hub("HTTP/1.1 404 Not Found\r\n\r\n", false);
    let project = listed(json!({"a": [tool("pay", "Settles an invoice")]}));
    for command in [&["refresh", "--all"][..], &["discover", "invoice"], &["doctor"]] {
        project.command(command).env("HF_ENDPOINT", &url).run().ok();
    }
    let found = search(
        &mut Client::start(project.command(&[]).env("HF_ENDPOINT", &url)),
        "invoice",
    );
    assert_eq!((tools(&found), found.get("notes")), (vec!["a/pay".to_owned()], None));
    assert!(requests.try_recv().is_err());
    assert!(!project.path(".metamcp/cache/vectors.sqlite").exists());
}

#[test]
fn a_damaged_model_is_never_run_and_search_goes_by_keywords_with_the_remedy() {
    let project = listed(json!({"a": [tool("pay", "Settles an invoice")]}));
    project.write(&format!("{FOLDER}/tokenizer.json"), "{}");
    project.write(&format!("{FOLDER}/onnx/model.onnx"), "junk");
    let found = search(&mut project.serve(&[]), "invoice");
    assert_eq!(tools(&found), ["a/pay"]);
    for part in ["keywords only", "it is not the pinned file", "metamcp model fetch"] {
        assert_has(&found["notes"].to_string(), part);
    }
    project
        .run(&["refresh", "a"])
        .ok()
        .says("warning: the tools are not embedded");

    project.run(&["doctor"]).says("the model cannot be used");

    project.run(&["model", "remove"]).ok().says("Deleted");
    assert_eq!(search(&mut project.serve(&[]), "invoice").get("notes"), None);
    assert_eq!(
        project.run(&["model", "remove", "--json"]).ok().json()["changed"],
        false
    );
}
