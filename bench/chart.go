package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/interlock-go/interlock/internal/workload"
)

// chart draws each ratio as a bar from 1x, on a logarithmic scale.
func (r *results) chart() string {
	const (
		left, top, width = 130, 64, 760
		bar, gap         = 13, 14
		lowest, highest  = 0.5, 1000.0
	)
	series := []struct{ shape, colour string }{
		{workload.Solo.Name, "#999999"}, {workload.Fleet.Name, "#e69f00"}, {workload.Spread.Name, "#56b4e9"}, {workload.Hot.Name, "#0072b2"},
	}
	x := func(ratio float64) float64 {
		return left + (width-left-50)*math.Log(min(max(ratio, lowest), highest)/lowest)/math.Log(highest/lowest)
	}
	group := len(series)*bar + gap
	bottom := top + len(stores)*group

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
<text x="%d" y="22" font-size="15" font-weight="bold">Interlock's rate over the best peer's, on loopback</text>
`, width, bottom+26, left)
	for i, s := range series {
		fmt.Fprintf(&svg, `<rect x="%d" y="35" width="12" height="12" fill="%s"/><text x="%d" y="45">%s</text>`+"\n", left+i*90, s.colour, left+i*90+17, s.shape)
	}
	for _, tick := range []float64{0.5, 1, 2, 4, 10, 20, 100, 1000} {
		fmt.Fprintf(&svg, `<path d="M%.0f %dV%d" stroke="#ddd"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle">%gx</text>`+"\n", x(tick), top-6, bottom, bottom+16, tick)
	}
	for i, store := range stores {
		y := top + i*group
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-10, y+(group-gap)/2+4, store.name)
		for j, s := range series {
			if m, found := r.find(store.name, s.shape, false); found {
				from, to := min(x(1), x(m.ratio())), max(x(1), x(m.ratio()))
				fmt.Fprintf(&svg, `<rect x="%.0f" y="%d" width="%.0f" height="%d" fill="%s"/><text x="%.0f" y="%d" font-size="11">%s</text>`+"\n",
					from, y+j*bar, max(to-from, 1), bar-1, s.colour, to+4, y+j*bar+10, times(m.ratio()))
			}
		}
	}
	return svg.String() + "</svg>\n"
}
