# shellcheck shell=bash
# Packages: golang-go
# Tags: network
cat >main.go <<'END'
package main

import ("fmt"; "io"; "net/http"; "os"; "runtime")

func main() {
	response, err := http.Get(os.Getenv("URL"))
	if err != nil { panic(err) }
	io.Copy(os.Stdout, response.Body)
	fmt.Println(runtime.NumCPU())
}
END
go mod init example/fetch
go build
./fetch
