//! An embeddings service on loopback, whose model knows three topics.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

const TOPICS: [[&str; 2]; 3] = [["rain", "umbrella"], ["invoice", "bill"], ["song", "music"]];

pub struct Service {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub requests: Vec<Request>,
    /// In place of vectors: a status, perhaps with more header lines, and a body.
    pub answer: Option<(String, String)>,
    /// Requests with more than this many texts wait until it is raised.
    pub holds_over: Option<usize>,
    /// Once it has had this many requests, it answers 429.
    pub refuses_after: Option<usize>,
    pub extra_dimensions: usize,
}

pub struct Request {
    /// In lower case.
    pub head: String,
    pub body: Value,
}

impl Service {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::<Mutex<State>>::default();
        let service = Self {
            url: format!("http://{}/v1", listener.local_addr().unwrap()),
            state: state.clone(),
        };
        std::thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let state = state.clone();
                std::thread::spawn(move || answer(&stream, &state));
            }
        });
        service
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The texts that it has been sent since the last call.
    pub fn take_texts(&self) -> Vec<String> {
        let requests = std::mem::take(&mut self.state().requests);
        requests.iter().flat_map(|request| texts(&request.body)).collect()
    }
}

fn texts(body: &Value) -> Vec<String> {
    serde_json::from_value(body["input"].clone()).unwrap()
}

fn answer(mut stream: &TcpStream, state: &Mutex<State>) {
    let (head, body) = crate::support::read_request(stream).unwrap();
    let body: Value = serde_json::from_str(&body).unwrap();
    let texts = texts(&body);
    state.lock().unwrap().requests.push(Request { head, body });
    crate::support::eventually("the request is let through", || {
        state.lock().unwrap().holds_over.is_none_or(|most| texts.len() <= most)
    });

    let state = state.lock().unwrap();
    let vector = |text: &str| {
        let topics = TOPICS.map(|words| {
            if words.iter().any(|word| text.contains(word)) {
                7.0
            } else {
                0.0
            }
        });
        [topics.to_vec(), vec![1.0; 1 + state.extra_dimensions]].concat()
    };
    // Backwards, since only `index` says which text a vector is for.
    let data = texts
        .iter()
        .enumerate()
        .rev()
        .map(|(index, text)| json!({"index": index, "embedding": vector(text)}));
    let vectors = json!({"object": "list", "data": data.collect::<Value>()}).to_string();
    let is_refused = state.refuses_after.is_some_and(|most| state.requests.len() > most);
    let usual = if is_refused {
        ("429 Too Many Requests", String::new())
    } else {
        ("200 OK", vectors)
    };
    let (status, body) = state.answer.clone().unwrap_or((usual.0.to_owned(), usual.1));
    let _ = write!(
        stream,
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
}
