// Checks a witnessed bundle or a receipt with Go's own packages for signed notes and transparency logs.
//
// Usage: check LOG_KEY FILE. A bundle must start at record 0.
package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type evidence struct {
	Checkpoints []string
	Records     []map[string]json.RawMessage
	Proofs      []string
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func openCheckpoint(signed string, key note.Verifier) tlog.Tree {
	lines := strings.Split(must(note.Open([]byte(signed), note.VerifierList(key))).Text, "\n")
	if lines[0] != key.Name() {
		log.Fatalf("the origin is %q", lines[0])
	}
	return tlog.Tree{N: must(strconv.ParseInt(lines[1], 10, 64)), Hash: must(tlog.ParseHash(lines[2]))}
}

// The members of an exported record are in canonical form already, and Go sorts them.
func withoutHash(record map[string]json.RawMessage) []byte {
	delete(record, "hash")
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	must(0, encoder.Encode(record))
	return []byte(strings.TrimSuffix(text.String(), "\n"))
}

func checkBundle(bundle evidence, key note.Verifier) {
	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, err error) {
		for _, index := range indexes {
			hashes = append(hashes, stored[index])
		}
		return hashes, nil
	})
	for seq, record := range bundle.Records {
		stored = append(stored, must(tlog.StoredHashes(int64(seq), withoutHash(record), reader))...)
	}
	for _, signed := range bundle.Checkpoints {
		tree := openCheckpoint(signed, key)
		if must(tlog.TreeHash(tree.N, reader)) != tree.Hash {
			log.Fatalf("the records do not give the root of size %d", tree.N)
		}
		fmt.Println("checkpoint", tree.N)
	}
}

func checkProof(proof string, key note.Verifier) {
	head, signed, _ := strings.Cut(proof, "\n\n")
	lines := strings.Split(head, "\n")
	if lines[0] != "c2sp.org/tlog-proof@v1" {
		log.Fatalf("the first line is %q", lines[0])
	}
	record := must(base64.StdEncoding.DecodeString(strings.TrimPrefix(lines[1], "extra ")))
	index := must(strconv.ParseInt(strings.TrimPrefix(lines[2], "index "), 10, 64))
	var path tlog.RecordProof
	for _, line := range lines[3:] {
		path = append(path, must(tlog.ParseHash(line)))
	}
	tree := openCheckpoint(signed, key)
	must(0, tlog.CheckRecord(path, tree.N, tree.Hash, index, tlog.RecordHash(record)))
	fmt.Println("record", index)
}

func main() {
	key := must(note.NewVerifier(os.Args[1]))
	var file evidence
	must(0, json.Unmarshal(must(os.ReadFile(os.Args[2])), &file))
	checkBundle(file, key)
	for _, proof := range file.Proofs {
		checkProof(proof, key)
	}
}
