// Package call is the API of a tool's author.
//
// A tool is a Go function from a typed input to a typed output. Its schemas
// come from those types, and it runs top to bottom for every kind of client:
//
//	tools := call.NewRegistry("shop", "1.0.0")
//	call.AddTool(tools, call.Tool{Name: "refund", Description: "Refund an order.", Durable: true},
//		func(c *call.Context, in Refund) (Receipt, error) {
//			if err := call.Confirm(c, "Refund "+in.Order+"?"); err != nil {
//				return Receipt{}, err
//			}
//			return call.Step(c, "pay", func(ctx context.Context) (Receipt, error) {
//				return bank.Refund(ctx, in.Order, call.StepKey(ctx))
//			})
//		})
//
// What a handler reads or reports is a method of its [Context]. What it waits
// for is a function, and is recorded in the call's journal: [Ask], [Confirm],
// [AskURL], [Sample], [Roots], [AskAll], [Step], [Sleep] and [Invoke].
//
// # Struct tags
//
// A field is named by its json tag, and is required unless it is a pointer,
// has omitempty or omitzero, or has a default. These tags describe it further,
// in arguments, results, forms and the hidden context alike:
//
//	title:"Size"              a label for people
//	description:"Cup size."   what a model or a person should know
//	default:"m"               for a list: "a,b"
//	min:"1" max:"10"          a number, or the length of a string or a list
//	pattern:"^[a-z]+$"        a regular expression
//	format:"email"            also uri, date, date-time, ...
//	enum:"s=Small,m=Medium"   choices; forms show the titles, which are optional
//	header:"Region"           clients repeat the argument as Mcp-Param-Region
//
// # Replay
//
// The handler of a durable or read-only tool, a prompt or a resource runs
// again from the top if its process dies, and the functions above then return
// what they returned before. So put every side effect, and all that may differ
// between runs (the time, random numbers, what a database says), in a [Step].
// Any other handler never runs twice.
//
// # Concurrency
//
// Handlers run concurrently. A [Registry] and a [Context] may be used from any
// goroutine. Steps may run in parallel if their names differ.
package call
