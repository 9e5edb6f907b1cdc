package schedule_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job/schedule"
)

func TestDays(t *testing.T) {
	from := instant(t, "2031-01-01T00:00:00Z") // a Wednesday
	for expr, want := range map[string]string{
		"0 7 * * 7":                      "01-05 01-12",
		"0 7 * * FRI-SUN":                "01-03 01-04 01-05 01-10",
		"0 7 9 * SAT":                    "01-04 01-09 01-11",
		"0 7 */1 * SAT":                  "01-04 01-11",
		"unix:0 7 */3 * SAT":             "01-04 01-25 02-01 02-22",
		"unix:0 7 * * 3/2":               "01-01 01-03 01-05 01-08",
		"0 0 7 * * 4":                    "01-02 01-09", // Quartz needs a ?, and the others agree
		"0 0 7 ? * 0":                    "01-05 01-12", // Quartz has no 0
		"0 0 7 ? * 7-2":                  "",            // Spring reads 0-2 and Quartz wraps
		"0 0 7 ? * 6-1":                  "01-03 01-04 01-05 01-10",
		"0 0 7 ? * 1-7":                  "01-01 01-02 01-03 01-04 01-05 01-06 01-07",
		"0 0 7 ? * ?":                    "01-01 01-02",
		"0 0 7 ? * L":                    "01-04 01-11",
		"0 0 7 ? * 4 *":                  "01-01 01-08",
		"0 0 7 ? * TUE#1,THU#2":          "01-07 01-09 02-04",
		"0 0 7 ? * WED#5":                "01-29 04-30 07-30",
		"0 0 7 ? * WEDL":                 "01-29 02-26",
		"0 0 7 10,L * ?":                 "01-10 01-31 02-10 02-28",
		"0 0 7 L-30 * ?":                 "01-01 03-01 05-01",
		"0 0 7 1W 2,6 ?":                 "02-03 06-02",
		"0 0 7 31W 4-8 ?":                "05-30 07-31 08-29",
		"0 0 7 LW 5,8 ?":                 "05-30 08-29",
		"0 0 7 L-4W * ?":                 "01-27 02-24 03-27 04-25",
		"0 0 7 29-4/3 * ?":               "01-01 01-04 01-29 02-01",
		"0 0 7 3 12-4/2 ?":               "02-03 04-03 12-03",
		"quartz:0 0 7 ? * 4":             "01-01 01-08",
		"quartz:0 0 7 ? * */3":           "01-01 01-04 01-05 01-08",
		"quartz:0 0 7 ? * WED-FRI/2":     "01-01 01-02 01-03 01-08",
		"quartz:0 0 7 ? * FRI#2,TUE":     "01-14 02-11",
		"quartz:0 0 7 2 FEB/4 ?":         "02-02 02-02",
		"spring:0 0 7 2 FEB/4 ?":         "02-02 06-02 10-02",
		"spring:0 0 7 ? * 4":             "01-02 01-09",
		"spring:0 0 7 ? * */3":           "01-02 01-05 01-06 01-09",
		"spring:0 0 7 ? * 0/3":           "01-01 01-04 01-05 01-08",
		"spring:0 0 7 ? * SUN/3":         "01-05 01-12",
		"spring:0 0 7 ? * SUN-TUE":       "01-05 01-06 01-07 01-12",
		"spring:0 0 7 ? * SAT-SUN":       "01-04 01-05 01-11",
		"spring:0 0 7 ? * 7-7":           "01-01 01-02 01-03",
		"spring:0 0 7 ? * 0L,MON#2":      "01-13 01-26 02-10",
		"spring:0 0 7 8-14 * TUE":        "01-14 02-11",
		"spring:0 0 7 L * MON":           "03-31 06-30",
		"@weekly":                        "01-05 01-12",
		"@annually":                      "01-01 01-01",
		"spring:@monthly":                "02-01 03-01",
		"TZ=UTC quartz:0 0 7 ? * 5":      "01-02 01-09",
		"quartz:CRON_TZ=UTC 0 0 7 ? * 5": "01-02 01-09",
	} {
		s, err := schedule.Parse(expr, nil)
		if want == "" {
			assert.ErrorContains(t, err, "ambiguous", expr)
		} else if assert.NoError(t, err) {
			assert.Equal(t, strings.Fields(want), fires(s, from, len(strings.Fields(want)), "01-02"), expr)
		}
	}
}

func TestTimesOfDay(t *testing.T) {
	from := instant(t, "2031-01-01T10:00:00Z")
	for expr, want := range map[string]string{
		"*/25 * * * * *":    "10:00:25 10:00:50 10:01:00",
		"/25 * * * * ?":     "10:00:25 10:00:50 10:01:00",
		"50-10/8 * * * * ?": "10:00:06 10:00:50 10:00:58",
		"0 0/60 * * * ?":    "11:00:00 12:00:00",
		"0 05 23-01 * * ?":  "23:05:00 00:05:00 01:05:00 23:05:00",
		"50/4 9,11 * * *":   "11:50:00 11:54:00 11:58:00 09:50:00",
		"@hourly":           "11:00:00 12:00:00",
	} {
		times := strings.Fields(want)
		assert.Equal(t, times, fires(mustParse(t, expr, ""), from, len(times), time.TimeOnly), expr)
	}
}

func TestYears(t *testing.T) {
	for years, want := range map[string][]string{
		"1970":           {"1970"},
		"2033,2034,2199": {"2033", "2034", "2199"},
		"2190/4":         {"2190", "2194", "2198"},
		"*/100":          {"1970", "2070", "2170"},
	} {
		s := mustParse(t, "0 0 0 1 1 ? "+years, "Pacific/Auckland")
		assert.Equal(t, want, fires(s, time.Time{}, 9, "2006"), years)
	}
	leap := mustParse(t, "0 0 29 2 *", "")
	assert.Equal(t, []string{"2096", "2104"}, fires(leap, instant(t, "2093-01-01T00:00:00Z"), 2, "2006"))
}

func TestPastedText(t *testing.T) {
	for clean, variants := range map[string][]string{
		"quartz:0 0 9 ? JAN FRIL": {
			"\ufeffquartz:0 0 9 ? JAN FRIL\r\n",
			"  QUARTZ : 0\t0  9 ? jan fRiL ",
			"Quartz:0\u00a00\u30009\u202f?\u200b JAN\u200e FRIL",
		},
		"0 0 9 LW * ?":              {"00 00 09 lw * ?"},
		"CRON_TZ=Asia/Tokyo @daily": {"cron_tz=asia/tokyo\t@DAILY", "Tz = Asia/Tokyo\n@Daily\n"},
		"@every 1m30s":              {"@EVERY\u00a01M30S", "@every\t 90s\r\n", "@every 1.5m"},
		"@at 2031-05-06T07:08:09Z":  {"@At 2031-05-06t07:08:09z", "@at 2031-05-06 09:08:09.000+02:00"},
	} {
		want, from := mustParse(t, clean, ""), instant(t, "2031-01-01T00:00:00Z")
		for _, variant := range variants {
			got := mustParse(t, variant, "")
			assert.Equal(t, fires(want, from, 3, time.RFC3339), fires(got, from, 3, time.RFC3339), "%q", variant)
		}
	}
}

// refusals pairs expressions with what their messages must say.
var refusals = map[string][]string{
	"\ufeff\r\n":                            {"empty"},
	"1 2 3":                                 {"field count 3"},
	"unix:1 2 3 4 5 6":                      {"field count 6", "Unix has 5"},
	"spring:1 2 3 4 5 ? *":                  {"field count 7", "Spring has 6"},
	"quartz:1 2 3 4 5":                      {"field count 5", "Quartz has 6"},
	"1 2 3 4 5 root run.sh now":             {"crontab line", `"root"`},
	"15 10 ? * MON *":                       {"hour field", "'?'"},
	"15 10 1 * ? 2031":                      {"month field", "AWS"},
	"61 2 * * *":                            {"minute field", "61", "0 to 59"},
	"1 99999999999999999999 * * *":          {"hour field", "out of range"},
	"1 2 */32 * *":                          {"day of month field", "step", "@every"},
	"1 2 3, 4 * *":                          {"empty list item at character 3"},
	"1 2 3 4 MONDAY":                        {"day of week field", `"MONDAY"`, "MON,"},
	"1 2 3 4 MON–FRI":                       {"U+2013", "character 4", "plain '-'"},
	"1 2，3 * * *":                           {"hour field", "U+FF0C", "full-width"},
	"1 2 * * \xff":                          {"not UTF-8"},
	`"1 2 * * *"`:                           {"quotes"},
	"1 2 * * ?":                             {"day of week field", "write *"},
	"1 2 ? * *":                             {"day of month field", "write *"},
	"1 2 L * *":                             {"no L, W or #"},
	"1 2 * * 5#1":                           {"no L, W or #"},
	"1 23-3 * * *":                          {"hour field", "backwards"},
	"* /5 * * * *":                          {"as Quartz", "as Spring", "*/"},
	"0 1 2 ?,3 * *":                         {"stands alone"},
	"0 1 2 L-31 * ?":                        {"offset", "0 to 30"},
	"0 1 2 3L * ?":                          {"'L'", "character 2"},
	"0 1 2 3#1 * ?":                         {"'#'", "single weekday"},
	"0 1 2 3 4 ? 2200":                      {"year field", "1970 to 2199"},
	"quartz:0 1 2 * * *":                    {"needs ?"},
	"quartz:0 1 2 ? * ?":                    {"needs ?"},
	"quartz:0 1 2 ? * 3-0":                  {"1 (SUN) to 7 (SAT)"},
	"quartz:0 1 2 ? * 2-FRI":                {"two names or two numbers"},
	"quartz:0 1 2 ? * 2,6L":                 {"no L in a list"},
	"quartz:0 1 2 ? * 2#1,3#1":              {"only one #"},
	"spring:0 1 2 ? * L":                    {"weekday before L"},
	"spring:0 1 2 L-2W * ?":                 {"L-nW"},
	"spring:0 1 2 ? * FRI-MON":              {"backwards"},
	"spring:0 1 2 1-7 * MON#2":              {"would never run", "second Monday"},
	"0 1 2 30W 2 ?":                         {"would never run", "nearest day 30 in February"},
	"0 1 2 ? 2 MON#5 2031-2040":             {"would never run", "year field"},
	"0 1 2 ? * 3-5":                         {"Quartz reads it as Tuesday to Thursday", "Spring reads it as Wednesday to Friday", `"quartz:"`, "names"},
	"0 1 2 ? * 3L":                          {"last Tuesday", "last Wednesday"},
	"0 1 2 3 FEB/6 ?":                       {"month field", "in February;", "in February, August"},
	"0 1 2 20 * SAT":                        {"(AND)", "(OR)", `"spring:"`},
	"1 2 3,* * SAT":                         {"Unix reads it as every day", "robfig/cron reads it as Saturday", `"unix:"`},
	"java:0 1 2 * * ?":                      {`unknown prefix "java:"`},
	"quartz：0 1 2 * * ?":                    {"U+FF1A"},
	"quartz:":                               {"no fields"},
	"unix:spring:@daily":                    {"more than one dialect"},
	"TZ=UTC TZ=UTC @daily":                  {"more than one time zone"},
	"CRON_TZ=":                              {"no time zone"},
	"TZ=Local @daily":                       {"depends on the host"},
	"daily":                                 {"did you mean @daily"},
	"@fortnightly":                          {"unknown keyword", "@weekly"},
	"@daily backup.sh":                      {"@daily takes no value"},
	"@every":                                {"needs an interval"},
	"@every 2d":                             {`"2d"`, "units"},
	"@every 9ms":                            {"minimum of 10ms"},
	"@every 10500us":                        {"whole number of milliseconds"},
	"@delay -1s":                            {"not positive"},
	"@delay 1us":                            {"whole number of milliseconds"},
	"@at 2031-05-06T07:08:09":               {"offset"},
	"@at 2031-02-30T07:08:09Z":              {"RFC 3339"},
	"@at 2031-05-06T07:08:09.0001Z":         {"whole number of milliseconds"},
	"@at 0001-01-01T00:00:00Z":              {"out of range"},
	strings.Repeat("1,", 512) + "1 * * * *": {"too long", "1024"},
}

func TestRefusals(t *testing.T) {
	for expr, phrases := range refusals {
		s, err := schedule.Parse(expr, nil)
		assert.Nil(t, s, expr)
		for _, phrase := range phrases {
			assert.ErrorContains(t, err, phrase, expr)
		}
	}
}

func FuzzParse(f *testing.F) {
	for expr := range refusals {
		f.Add(expr, int64(0))
	}
	for _, expr := range []string{
		"*/5 1-3 * * *", "0 30 2 L-1W * ? 2030/3", "spring:0 0 0 1-7 * SUN#1,5L", "0 0 22-2/2 ? NOV-FEB MON",
		"TZ=America/New_York 0 */5 2 ? 3 SUN#2", "@every 10ms", "@delay 1h", "@at 2031-05-06T07:08:09Z", "@manual",
	} {
		f.Add(expr, int64(1_900_000_000_000))
	}
	zone := mustZone(f, "Europe/Berlin")
	f.Fuzz(func(t *testing.T, expr string, milli int64) {
		s, err := schedule.Parse(expr, zone)
		if err != nil {
			require.Nil(t, s)
			return
		}
		after := time.UnixMilli(milli % (1 << 43))
		next := s.Next(after)
		if next.IsZero() || s.Kind() == schedule.Delay {
			require.Zero(t, s.Count(after, after.AddDate(5, 0, 0)))
			return
		}
		require.True(t, next.After(after))
		require.Equal(t, next, s.Latest(next))
		require.False(t, s.Latest(next.Add(-1)).After(after))
		require.Equal(t, 1, s.Count(after, next))
	})
}
