//! The contract at the top of `store.rs`, as one suite that each store must pass.
//!
//! What a store does when its medium is damaged, full or taken away is tested through the binary, in `tests/ledger` and in
//! the interop suite. That suite also starts PostgreSQL, and runs this one on it.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::batch::Batch;
use super::store::{Change, Lock, Reader, Store, StoreError};
use crate::clock;
use crate::config::LedgerPlace;
use crate::core::chain::{ChainHead, SealedRecord};
use crate::core::digest::Digest;
use crate::core::timestamp::Timestamp;

/// One empty ledger. Each store that it opens stands for another process.
trait Backend: Default {
    fn open(&self) -> Arc<dyn Store>;
}

struct FileBackend(tempfile::TempDir);

impl Default for FileBackend {
    fn default() -> Self {
        Self(tempfile::tempdir().unwrap())
    }
}

impl Backend for FileBackend {
    fn open(&self) -> Arc<dyn Store> {
        super::store_at(&LedgerPlace::File(self.0.path().join("state/ledger.jsonl")), None, None)
    }
}

/// A new schema in the database at `METAMCP_TEST_DATABASE`.
struct DatabaseBackend(LedgerPlace);

impl Default for DatabaseBackend {
    fn default() -> Self {
        let url = std::env::var("METAMCP_TEST_DATABASE").unwrap();
        let schema = format!("suite_{:x}", getrandom::u64().unwrap());
        let psql = Command::new("psql")
            .args([&url, "-qc", &format!("CREATE SCHEMA {schema}")])
            .status();
        assert!(psql.unwrap().success());
        let place = LedgerPlace::new(format!("{url}?options=-csearch_path%3D{schema}").as_ref()).unwrap();
        if let LedgerPlace::Database(database) = &place {
            super::create_tables(database).unwrap();
        }
        Self(place)
    }
}

impl Backend for DatabaseBackend {
    fn open(&self) -> Arc<dyn Store> {
        super::store_at(&self.0, None, None)
    }
}

macro_rules! suite {
    ($store:ident: $backend:ty, #[$when:meta]) => {
        suite!($store: $backend, #[$when],
            reading_and_checking_create_nothing,
            records_come_back_as_they_went_in,
            a_batch_that_does_not_follow_the_head_is_refused,
            a_turn_keeps_every_other_out_until_it_ends,
            a_reader_finds_any_seq,
            a_reader_finds_the_last_record_before_any_time,
            held_arguments_are_shared_until_they_are_discarded,
            content_that_is_discarded_takes_no_addition,
            side_files_are_shared_and_replaced_whole,
            closing_a_segment_changes_nothing_for_readers_and_writers,
            a_reader_sees_later_records_only_after_a_refresh);
    };
    ($store:ident: $backend:ty, #[$when:meta], $($test:ident),+) => {
        mod $store {$(
            #[tokio::test]
            #[$when]
            async fn $test() {
                super::$test(<$backend>::default()).await;
            }
        )+}
    };
}

suite!(file: super::FileBackend, #[cfg(test)]);
suite!(postgres: super::DatabaseBackend, #[ignore = "the interop suite runs it, with a database"]);

/// Records of a type that no release knows, each with so many bytes of text.
fn batch_after(head: ChainHead, sizes: &[usize]) -> Batch {
    let mut batch = Batch::after(head);
    for size in sizes {
        batch
            .push(
                &json!({"type": "note", "text": "é".repeat(size / 2), "quotes": "'\\\0$$"}),
                &clock::now(),
            )
            .unwrap();
    }
    batch
}

async fn append(store: &dyn Store, sizes: &[usize]) -> Batch {
    let turn = store.begin_turn().await.unwrap();
    assert!(turn.recoveries().is_empty());
    let batch = batch_after(turn.head().clone(), sizes);
    turn.append(&batch).await.unwrap();
    batch
}

fn rest_of(reader: &mut dyn Reader) -> String {
    let mut lines = String::new();
    while let Some(line) = reader.next_line().unwrap() {
        lines.extend([line.text(), "\n"]);
    }
    lines
}

async fn reading_and_checking_create_nothing(backend: impl Backend) {
    let store = backend.open();
    store.check_access().unwrap();
    assert!(store.try_read().unwrap().is_none());
    assert!(store.read().is_err());
}

async fn records_come_back_as_they_went_in(backend: impl Backend) {
    let ours = backend.open();
    let theirs = backend.open();
    let mut head = ChainHead::default();
    let mut written = String::new();
    for store in [&ours, &theirs, &theirs, &ours] {
        let batch = append(&**store, &[0, 10, 100_000]).await;
        assert_eq!(*batch.start(), head);
        head = batch.end().clone();
        written += batch.lines();
        store.sync().await.unwrap();
    }
    assert_eq!(rest_of(&mut *backend.open().read().unwrap()), written);
}

async fn a_batch_that_does_not_follow_the_head_is_refused(backend: impl Backend) {
    let store = backend.open();
    let stale = batch_after(append(&*store, &[1]).await.end().clone(), &[1]);
    append(&*backend.open(), &[2]).await;
    let before = rest_of(&mut *store.read().unwrap());
    let refused = store.begin_turn().await.unwrap().append(&stale).await;
    assert!(matches!(refused, Err(StoreError::WrongHead)));
    assert_eq!(rest_of(&mut *store.read().unwrap()), before);
}

async fn a_turn_keeps_every_other_out_until_it_ends(backend: impl Backend) {
    let ours = backend.open();
    let theirs = backend.open();
    let turn = ours.begin_turn().await.unwrap();
    for store in [&ours, &theirs] {
        assert!(
            tokio::time::timeout(Duration::from_millis(50), store.begin_turn())
                .await
                .is_err()
        );
    }
    drop(turn);
    append(&*theirs, &[1]).await;
    assert_eq!(append(&*ours, &[1]).await.end().next_seq, 2);
}

async fn a_reader_finds_any_seq(backend: impl Backend) {
    let mut random = fastrand::Rng::with_seed(3);
    let sizes: Vec<_> = (0..60).map(|_| 1 << random.usize(..15)).collect();
    let store = backend.open();
    append(&*store, &sizes).await;
    let mut reader = store.read().unwrap();
    for seq in (0..63).rev() {
        reader.seek(seq).unwrap();
        let found = reader
            .next_line()
            .unwrap()
            .map(|line| SealedRecord::read(line).unwrap().seq);
        assert_eq!(found, (seq < 60).then_some(seq));
    }
}

async fn a_reader_sees_later_records_only_after_a_refresh(backend: impl Backend) {
    let store = backend.open();
    let first = append(&*store, &[1, 2]).await;
    let mut reader = store.read().unwrap();
    let second = append(&*backend.open(), &[3]).await;
    assert_eq!(rest_of(&mut *reader), first.lines());
    assert_eq!(reader.refresh().unwrap(), Change::Continued);
    assert_eq!(rest_of(&mut *reader), second.lines());
    assert_eq!(reader.bytes_read(), reader.bytes_total());
}

async fn a_reader_finds_the_last_record_before_any_time(backend: impl Backend) {
    let at = |second| time::UtcDateTime::from_unix_timestamp(second).unwrap();
    let store = backend.open();
    let turn = store.begin_turn().await.unwrap();
    let mut batch = Batch::after(turn.head().clone());
    for seq in 0..40 {
        let record = json!({"type": "note", "text": "x".repeat(seq as usize * 97 % 900)});
        batch.push(&record, &Timestamp::new(at(seq / 2))).unwrap();
    }
    turn.append(&batch).await.unwrap();
    let mut reader = store.read().unwrap();
    for second in 0..23 {
        let expected = (2 * second.min(20) as u64).checked_sub(1);
        assert_eq!(reader.last_before(at(second)).unwrap(), expected);
    }
}

async fn held_arguments_are_shared_until_they_are_discarded(backend: impl Backend) {
    let (ours, theirs) = (backend.open(), backend.open());
    let (ours, theirs) = (ours.held_arguments(), theirs.held_arguments());
    let held = Digest::of(&["a record"]);
    assert_eq!((theirs.read(&held).unwrap(), theirs.list().unwrap()), (None, vec![]));
    ours.keep(&held, "first").unwrap();
    ours.keep(&held, "é\r\n").unwrap();
    assert_eq!(theirs.read(&held).unwrap().unwrap(), "é\r\n");
    assert_eq!(theirs.list().unwrap(), std::slice::from_ref(&held));
    theirs.discard(&held).unwrap();
    ours.discard(&held).unwrap();
    assert_eq!((ours.read(&held).unwrap(), ours.list().unwrap()), (None, vec![]));
}

async fn content_that_is_discarded_takes_no_addition(backend: impl Backend) {
    let (ours, theirs) = (backend.open(), backend.open());
    let (ours, theirs) = (ours.content(), theirs.content());
    let calls = [Digest::of(&["a call"])];
    ours.keep(&calls[0], "é").unwrap();
    theirs.add(&calls[0], "\r\n").unwrap();
    assert_eq!(
        (ours.read(&calls[0]).unwrap().unwrap(), theirs.list().unwrap()),
        ("é\r\n".to_owned(), calls.to_vec())
    );
    theirs.discard(&calls).unwrap();
    ours.add(&calls[0], "late").unwrap();
    ours.discard(&calls).unwrap();
    assert_eq!((ours.read(&calls[0]).unwrap(), ours.list().unwrap()), (None, vec![]));
    assert_eq!(ours.read(&Digest::stated("../../ledger.jsonl")).unwrap(), None);
}

async fn side_files_are_shared_and_replaced_whole(backend: impl Backend) {
    let (ours, theirs) = (backend.open(), backend.open());
    for name in ["index", "tlog/tiles/0/1"] {
        assert_eq!(theirs.read_side_file(name).unwrap(), None);
        ours.write_side_file(name, b"a longer one").unwrap();
        ours.write_side_file(name, &[0, 255]).unwrap();
        assert_eq!(theirs.read_side_file(name).unwrap().unwrap(), [0, 255]);
    }
    drop(ours.lock(Lock::Tree).unwrap());
    let _lock = theirs.lock(Lock::Tree).unwrap();
    assert_eq!(theirs.side_files("tlog").unwrap(), ["tlog/tiles/0/1"]);
}

async fn closing_a_segment_changes_nothing_for_readers_and_writers(backend: impl Backend) {
    let mut random = fastrand::Rng::with_seed(16);
    let stores = [backend.open(), backend.open()];
    let mut written = append(&*stores[0], &[1]).await.lines().to_owned();
    let mut readers: Vec<_> = (0..3).map(|_| (stores[0].read().unwrap(), String::new())).collect();
    for _ in 0..200 {
        let store = &*stores[random.usize(..2)];
        let (reader, read) = &mut readers[random.usize(..3)];
        match random.u8(..6) {
            0 => drop(store.begin_turn().await.unwrap().close_segment().unwrap()),
            1 => written += append(store, &[1, 2]).await.lines(),
            2 => assert_eq!(reader.refresh().unwrap(), Change::Continued),
            3 => read.extend(reader.next_line().unwrap().map(|line| line.text().to_owned() + "\n")),
            4 => {
                assert_eq!(reader.refresh().unwrap(), Change::Continued);
                *read += &rest_of(&mut **reader);
                assert_eq!((&*read, reader.bytes_read()), (&written, reader.bytes_total()));
            }
            _ => {
                assert_eq!(reader.refresh().unwrap(), Change::Continued);
                let records = written.lines().count();
                assert_eq!(
                    reader.last_before(time::UtcDateTime::MAX).unwrap(),
                    Some(records as u64 - 1)
                );
                let seq = random.usize(..=records);
                reader.seek(seq as u64).unwrap();
                *read = written.split_inclusive('\n').take(seq).collect();
            }
        }
    }
}
