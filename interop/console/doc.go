// Package console tests the console in headless Chromium, against real nodes.
//
// The browser is the one that $CHROME names, or else the first on the path. If
// $SCREENSHOTS names a folder, the tests leave pictures of the pages there.
package console
