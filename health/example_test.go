package health_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/interlock-go/interlock/health"
	"github.com/interlock-go/interlock/memory"
)

func ExampleHandler() {
	var store memory.Store
	locker, _ := memory.New(&store)
	mux := http.NewServeMux()
	mux.Handle("GET /readyz", health.Handler(locker))

	probe := func() {
		reply := httptest.NewRecorder()
		mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/readyz", nil))
		fmt.Print(reply.Code, " ", reply.Body)
	}
	probe()
	store.SetDown(true)
	probe()
	locker.Close()
	probe()
	// Output:
	// 200 ok
	// 503 store unavailable
	// 503 locker closed
}
