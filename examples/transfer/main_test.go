package main

func Example() {
	main()
	// Output: after 40 transfers, alice has 60 and bob has 140
}
