// The checksum database's own server from golang.org/x/mod, twice under one key: at /a and at /b.
// It prints its URL and its vkey, and ends with its input. Each lookup of a new module adds a record.
package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"golang.org/x/mod/sumdb"
	"golang.org/x/mod/sumdb/note"
)

func record(path, version string) ([]byte, error) {
	return []byte(fmt.Sprintf("%s %s h1:none\n", path, version)), nil
}

func main() {
	signer, vkey, err := note.GenerateKey(rand.Reader, "sum.example.org")
	if err != nil {
		log.Fatal(err)
	}
	routes := http.NewServeMux()
	for _, prefix := range []string{"/a", "/b"} {
		routes.Handle(prefix+"/", http.StripPrefix(prefix, sumdb.NewServer(sumdb.NewTestServer(signer, record))))
	}
	fmt.Println(httptest.NewServer(routes).URL, vkey)
	io.Copy(io.Discard, os.Stdin)
}
