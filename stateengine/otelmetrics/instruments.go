package otelmetrics

import (
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// instruments collects what one callback observes of metrics of type M.
type instruments[M any] struct {
	meter     metric.Meter
	prefix    string
	all       []metric.Observable
	observers []observer[M]
	err       error
}

type observer[M any] func(metric.Observer, *M, metric.ObserveOption)

func (s *instruments[M]) observe(o metric.Observer, m *M, attributes metric.ObserveOption) {
	for _, observe := range s.observers {
		observe(o, m, attributes)
	}
}

func (s *instruments[M]) gauge(name, unit, description string, value func(*M) int64) {
	gauge, err := s.meter.Int64ObservableGauge(s.prefix+name, metric.WithUnit(unit), metric.WithDescription(description))
	s.add(gauge, err, func(o metric.Observer, m *M, opt metric.ObserveOption) { o.ObserveInt64(gauge, value(m), opt) })
}

func (s *instruments[M]) counter(name, unit, description string, value func(*M) int64) {
	counter, err := s.meter.Int64ObservableCounter(s.prefix+name, metric.WithUnit(unit), metric.WithDescription(description))
	s.add(counter, err, func(o metric.Observer, m *M, opt metric.ObserveOption) { o.ObserveInt64(counter, value(m), opt) })
}

// counterBy is a counter with a series for each value of the attribute key.
func (s *instruments[M]) counterBy(key attribute.Key, name, unit, description string, series map[string]func(*M) int64) {
	counter, err := s.meter.Int64ObservableCounter(s.prefix+name, metric.WithUnit(unit), metric.WithDescription(description))
	s.add(counter, err, func(o metric.Observer, m *M, opt metric.ObserveOption) {
		for label, value := range series {
			o.ObserveInt64(counter, value(m), opt, metric.WithAttributes(key.String(label)))
		}
	})
}

func (s *instruments[M]) timer(name, description string, value func(*M) time.Duration) {
	counter, err := s.meter.Float64ObservableCounter(s.prefix+name, metric.WithUnit("s"), metric.WithDescription(description))
	s.add(counter, err, func(o metric.Observer, m *M, opt metric.ObserveOption) {
		o.ObserveFloat64(counter, value(m).Seconds(), opt)
	})
}

func (s *instruments[M]) add(instrument metric.Observable, err error, observe observer[M]) {
	s.all, s.observers, s.err = append(s.all, instrument), append(s.observers, observe), errors.Join(s.err, err)
}
