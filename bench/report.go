package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// table renders Markdown, padded so that it also reads well in a terminal.
func table(rows [][]string) string {
	widths := make([]int, len(rows[0]))
	for _, cells := range rows {
		for i, cell := range cells {
			widths[i] = max(widths[i], min(len([]rune(cell)), 34), 3)
		}
	}
	rule := make([]string, len(widths))
	for i, width := range widths {
		rule[i] = strings.Repeat("-", width)
	}
	var out strings.Builder
	for _, cells := range slices.Insert(rows, 1, rule) {
		for i, cell := range cells {
			fmt.Fprintf(&out, "| %-*s ", widths[i], cell)
		}
		out.WriteString("|\n")
	}
	return out.String()
}

// figure rounds to three significant digits, which is more than the noise supports.
func figure(x float64) string {
	if x < 1000 {
		return strconv.FormatFloat(x, 'g', 3, 64)
	}
	unit := math.Pow(10, math.Floor(math.Log10(x))-2)
	digits := strconv.Itoa(int(math.Round(x/unit) * unit))
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func span(d time.Duration) string {
	switch {
	case d < 999*time.Microsecond:
		return figure(float64(d)/1e3) + " µs"
	case d < 999*time.Millisecond:
		return figure(float64(d)/1e6) + " ms"
	default:
		return figure(d.Seconds()) + " s"
	}
}

func times(ratio float64) string {
	if ratio < 10 {
		return fmt.Sprintf("%.2fx", ratio)
	}
	return fmt.Sprintf("%.0fx", ratio)
}

func orDash(x float64) string {
	if x == 0 {
		return "-"
	}
	return figure(math.Round(x*100) / 100)
}

func detailTable(matches []match) string {
	rows := [][]string{{"Workload", "Client", "Per second", "p50", "p99", "Max", "Fairness", "Round trips", "Allocations"}}
	for _, m := range matches {
		label := strings.TrimPrefix(m.id(), m.Store+"/")
		for _, r := range m.Rows {
			rate := fmt.Sprintf("%s ±%.0f%%", figure(r.Rate), 100*r.Spread)
			if r.Failures > 0 {
				rate += fmt.Sprintf(", %d failed", r.Failures)
			}
			if m.RTT > 0 {
				r.Allocs = 0 // the proxy's would be counted too
			}
			rows = append(rows, []string{
				label, r.Name, rate, span(r.P50), span(r.P99), span(r.Max), fmt.Sprintf("%.2f", r.Fairness), orDash(r.Trips), orDash(math.Round(r.Allocs)),
			})
			label = ""
		}
	}
	return table(rows)
}

func (r *results) find(store, shape string, rtt bool) (match, bool) {
	i := slices.IndexFunc(r.Matches, func(m match) bool { return m.Store == store && m.Shape.Name == shape && m.RTT > 0 == rtt })
	if i < 0 {
		return match{}, false
	}
	return r.Matches[i], true
}

// summary gives our rate and its ratio to the best peer's, for each store and shape.
func (r *results) summary(rtt time.Duration) string {
	rows := [][]string{{"Loopback"}}
	if rtt > 0 {
		rows[0][0] = "With added latency"
	}
	for _, shape := range shapes {
		rows[0] = append(rows[0], shape.Name)
	}
	for _, s := range stores {
		cells, measured := []string{s.name}, false
		for _, shape := range shapes {
			cell := "-"
			if m, found := r.find(s.name, shape.Name, rtt > 0); found {
				cell, measured = fmt.Sprintf("**%s** %s", times(m.ratio()), figure(m.Rows[0].Rate)), true
			}
			cells = append(cells, cell)
		}
		if measured {
			rows = append(rows, cells)
		}
	}
	if len(rows) == 1 {
		return ""
	}
	return table(rows)
}

func (r *results) misses() string {
	rows := [][]string{{"Missed", "By"}}
	for _, m := range r.Matches {
		if missed := m.misses(); missed != "" {
			rows = append(rows, []string{m.id(), missed})
		}
	}
	if len(rows) == 1 {
		return "Every target was met.\n"
	}
	return table(rows)
}

func (r *results) details() string {
	var out strings.Builder
	for _, s := range stores {
		matches := slices.DeleteFunc(slices.Clone(r.Matches), func(m match) bool { return m.Store != s.name })
		if len(matches) == 0 {
			continue
		}
		fmt.Fprintf(&out, "<details><summary>%s</summary>\n\n%s\n</details>\n", s.name, detailTable(matches))
	}
	return out.String()
}

func (r *results) probeTables() string {
	var out []string
	for _, pr := range probes {
		rows := [][]string{{"Store", "Result"}}
		for _, reading := range r.Probes {
			if reading.Probe == pr.name {
				rows = append(rows, []string{reading.Store, reading.Text})
			}
		}
		if len(rows) > 1 {
			out = append(out, fmt.Sprintf("### %s\n\n%s\n\n%s", pr.name, pr.about, table(rows)))
		}
	}
	return strings.Join(out, "\n")
}

func machine(t timing) string {
	model := "unknown"
	info, _ := os.ReadFile("/proc/cpuinfo") // other systems have none
	if found := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); found != nil {
		model = string(found[1])
	}
	return fmt.Sprintf("%d cores (%s), %s/%s, %s. Medians of %d rounds of %v.\n",
		runtime.NumCPU(), model, runtime.GOOS, runtime.GOARCH, runtime.Version(), t.rounds, t.round)
}

// writeDocs replaces what stands between each pair of marks in benchmarks.md.
func (r *results) writeDocs(dir string, t timing) error {
	path := filepath.Join(dir, "benchmarks.md")
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	page := string(content)
	for name, text := range map[string]string{
		"machine": machine(t), "summary": r.summary(0) + "\n" + r.summary(time.Millisecond),
		"misses": r.misses(), "probes": r.probeTables(), "details": r.details(),
	} {
		begin, end := "<!-- "+name+" -->\n", "<!-- /"+name+" -->"
		before, rest, _ := strings.Cut(page, begin)
		_, after, found := strings.Cut(rest, end)
		if !found {
			return fmt.Errorf("%s lacks the marks for %s", path, name)
		}
		page = before + begin + text + "\n" + end + after
	}
	return errors.Join(
		os.WriteFile(path, []byte(page), 0o644),
		os.WriteFile(filepath.Join(dir, "benchmarks.svg"), []byte(r.chart()), 0o644))
}
