// Package compattest holds today's code to what each release has left in testdata/<version>: the surface
// of its schemas, and for each shipped stack, and one with the other features, its file,
// its state and its VMs.
//
// With -record, the tests first write the folder of the checkout's version.
package compattest
