// Package observe shows a host's work to its operator: as Prometheus metrics, as
// OpenTelemetry traces, and in an access log.
//
// It guarantees:
//  1. None of them holds a prompt, a reply, a tool's input or output, a header or
//     a query.
//  2. No metric is labelled by session, and the number of series is bounded.
//  3. A collector that is slow or down loses spans, and delays no work.
//
// Callers must put the metrics behind a password, and close a [Tracer].
package observe
