package driver_test

import (
	"context"
	"testing"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/bubble"
)

func TestMailboxKeepsAnEarlyGrantOverLaterHints(t *testing.T) {
	var m driver.Mailboxes
	m.Open("a")
	m.Post("a", driver.Result{Status: driver.Granted, Token: 7})
	m.PostAll()
	if got := m.Wait(t.Context(), driver.Ref{ID: "a"}); got.Token != 7 {
		t.Errorf("got %+v", got)
	}
	if m.Close("a"); m.Post("a", driver.Result{}) {
		t.Error("a closed mailbox took a message")
	}
}

func TestMailboxWakesOncePerPost(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var m driver.Mailboxes
		m.Open("a")
		time.AfterFunc(time.Second, m.PostAll)
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for _, want := range []time.Duration{time.Second, time.Minute} {
			if m.Wait(ctx, driver.Ref{ID: "a"}); time.Since(began) != want {
				t.Errorf("woke after %v, want %v", time.Since(began), want)
			}
		}
	})
}
