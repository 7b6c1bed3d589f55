package demo

// Dispatch is the TestMain of an example that starts children, which are then
// copies of the test binary.
func Dispatch(main func(), tests func() int) {
	if Role() != "" {
		main()
	} else {
		tests()
	}
}
