package flow

import (
	"fmt"

	"github.com/rota/rota/job/schedule"
)

// Zone returns the time zone of a job. A follow-up that names none has that of its
// upstreams, and it is an error if theirs differ. known is false if lookup knows no
// job that could tell.
func Zone(name string, lookup func(name string) (Vertex, bool)) (zone string, known bool, _ error) {
	z := zones{lookup, map[string]*foundZone{}}
	found := z.of(name)
	return found.zone, found.known, found.err
}

type zones struct {
	lookup func(string) (Vertex, bool)
	found  map[string]*foundZone
}

type foundZone struct {
	zone  string
	known bool
	err   error
}

func (z zones) of(name string) *foundZone {
	if z.found[name] != nil {
		return z.found[name] // In a cycle, it is not known yet.
	}
	found := &foundZone{}
	z.found[name] = found
	v, ok := z.lookup(name)
	if !ok || v.TimeZone != "" || len(v.After) == 0 {
		found.zone, found.known = v.TimeZone, ok
		return found
	}
	var first string
	for _, upstream := range v.After {
		switch other := z.of(upstream); {
		case other.err != nil:
			*found = *other
			return found
		case !other.known:
		case !found.known:
			*found, first = *other, upstream
		case zoneName(other.zone) != zoneName(found.zone):
			*found = foundZone{err: fmt.Errorf("%q needs a TimeZone, because %q is in %s and %q is in %s",
				name, first, zoneName(found.zone), upstream, zoneName(other.zone))}
			return found
		}
	}
	return found
}

// zoneName gives one name to the spellings of a zone.
func zoneName(zone string) string {
	location, err := schedule.LoadZone(zone)
	if err != nil {
		return zone
	}
	return location.String()
}
