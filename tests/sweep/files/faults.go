package main

import "fmt"

//go:noinline
func read(place *int) int { return *place + 1 }

func main() {
	defer func() { fmt.Println(recover() != nil) }()
	read(nil)
}
