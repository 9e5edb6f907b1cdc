package schedule

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // for machines with no zone files
)

// maxCachedZones is several times the number of IANA zones. Spellings past it
// are loaded each time, so that odd input cannot grow the cache for ever.
const maxCachedZones = 4096

var zones = struct {
	sync.RWMutex
	byName map[string]*time.Location
}{byName: map[string]*time.Location{}}

// LoadZone returns the zone with an IANA name, such as "Asia/Shanghai", or at a
// fixed offset, such as "GMT+08:00", "UTC+8" or "-0330". As in Java, a plus sign
// means east of Greenwich; the IANA names "Etc/GMT+8" and the like mean west.
//
// The empty name is UTC. "Local" is refused, since replicas could disagree about
// it. Zones are cached, and load on a machine that has no zone files.
func LoadZone(name string) (*time.Location, error) {
	zones.RLock()
	zone := zones.byName[name]
	zones.RUnlock()
	if zone != nil {
		return zone, nil
	}
	const longest = 64 // bytes; twice the longest IANA name
	if len(name) > longest {
		return nil, fmt.Errorf("unknown time zone %.20q...: the name is longer than %d bytes", name, longest)
	}
	zone, err := loadZone(trim(name))
	if err != nil {
		return nil, err
	}
	zones.Lock()
	defer zones.Unlock()
	if len(zones.byName) < maxCachedZones {
		zones.byName[strings.Clone(name)] = zone
	}
	return zone, nil
}

var (
	offsetPattern = regexp.MustCompile(`^(?:GMT|UTC|UT)?\s*([+-])(\d\d?)(?::?(\d\d))?$`)
	ianaPattern   = regexp.MustCompile(`^[\w+-]+(/[\w+-]+)*$`)
	wordPattern   = regexp.MustCompile(`[A-Za-z]+`)
)

func loadZone(name string) (*time.Location, error) {
	upper := strings.ToUpper(name)
	switch upper {
	case "", "UTC", "Z":
		return time.UTC, nil
	case "LOCAL", "LOCALTIME", "POSIXRULES": // the last two are links among the zone files
		return nil, fmt.Errorf("time zone %q depends on the host, so replicas could disagree; name a zone such as Europe/Berlin", name)
	}
	if m := offsetPattern.FindStringSubmatch(upper); m != nil {
		return fixedZone(name, m[1], m[2], m[3])
	}
	if ianaPattern.MatchString(name) {
		// Most names are capitalised words or all capitals.
		capitalised := wordPattern.ReplaceAllStringFunc(upper, func(word string) string {
			return word[:1] + strings.ToLower(word[1:])
		})
		for _, spelling := range []string{name, capitalised, upper} {
			if zone, err := time.LoadLocation(spelling); err == nil {
				return zone, nil
			}
		}
	}
	return nil, fmt.Errorf("unknown time zone %q; use an IANA name in its own letter case, such as America/New_York, "+
		"or an offset such as GMT+08:00%s", name, nonASCII(name))
}

// fixedZone takes the parts that offsetPattern matched; minutes may be empty.
func fixedZone(name, sign, hours, minutes string) (*time.Location, error) {
	h, _ := strconv.Atoi(hours)
	m, _ := strconv.Atoi("0" + minutes)
	offset := h*3600 + m*60
	if m > 59 || offset > 18*3600 {
		return nil, fmt.Errorf("time zone %q is out of range: an offset is at most 18:00, with minutes up to 59", name)
	}
	if sign == "-" {
		offset = -offset
	}
	return time.FixedZone(fmt.Sprintf("GMT%s%02d:%02d", sign, h, m), offset), nil
}
