use serde_json::json;

use super::{listed, search, tool, tools};
use crate::support::{Project, column};

fn shop() -> Project {
    let mut forecast = tool("forecast", "Tomorrow's outlook");
    forecast["inputSchema"]["properties"] =
        json!({"postcode": {"type": "string", "description": "Where the barometer is"}});
    listed(json!({
        "files": [
            tool("readTextFile", "Gives the contents"),
            tool("list_directory", "Names what is there, so that you can read a text file"),
            tool("delete-entry", "Gone for good"),
            tool("about", ""),
        ],
        "weather": [forecast, tool("about", "")],
        "trains": [tool("tickets", "查询火车余票信息"), tool("stations", "获取车站代码")],
    }))
}

#[test]
fn a_tool_is_found_by_any_of_its_words() {
    let project = shop();
    let mut client = project.serve(&[]);
    for (query, expected) in [
        ("reading text files", "files/readTextFile"),
        ("READ_TEXT_FILE", "files/readTextFile"),
        ("outlook for tomorrow", "weather/forecast"),
        ("weather outlook", "weather/forecast"),
        ("postcode", "weather/forecast"),
        ("barometer", "weather/forecast"),
        ("帮我查询余票", "trains/tickets"),
        ("车站", "trains/stations"),
        ("remove", "files/delete-entry"),
        ("show a folder", "files/list_directory"),
    ] {
        assert_eq!(
            tools(&search(&mut client, query)).first().map(String::as_str),
            Some(expected),
            "{query}"
        );
    }
    assert_eq!(
        tools(&search(&mut client, "trains")),
        ["trains/tickets", "trains/stations"]
    );
}

#[test]
fn empty_words_find_nothing_unless_they_are_a_name() {
    let project = shop();
    let mut client = project.serve(&[]);
    for query in ["what is there for you", "zebra", "?!", "\u{0}"] {
        assert_eq!(
            search(&mut client, query),
            json!({"servers": [], "tools": [], "methods": []}),
            "{query}"
        );
    }
    assert_eq!(tools(&search(&mut client, "About")), ["files/about", "weather/about"]);
    assert_eq!(tools(&search(&mut client, "weather/about"))[0], "weather/about");
}

#[test]
fn confidence_falls_down_the_list_and_with_words_that_are_missing() {
    let project = shop();
    let mut client = project.serve(&[]);
    let mut confidences = |query| -> Vec<f64> {
        let found = search(&mut client, query);
        column(found["tools"].as_array().unwrap(), "confidence")
            .iter()
            .map(|value| value.as_f64().unwrap())
            .collect()
    };
    let close = confidences("read text file");
    assert!(close.len() > 2 && close.is_sorted_by(|a, b| a >= b), "{close:?}");
    assert!(
        close.iter().all(|confidence| *confidence > 0.0 && *confidence < 1.0),
        "{close:?}"
    );
    assert!(confidences("read zebra giraffe")[0] < close[0] / 2.0);
    assert_eq!(confidences("readTextFile")[0], 1.0);
}
