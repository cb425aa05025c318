package main

func Example() {
	main()
	// Output:
	// in memory
	//   tools: [count_payments refund whoami]
	//   payment 1 went to ann
	// over WebSocket
	//   tools: [count_payments refund whoami]
	//   payment 1 went to ann
}
