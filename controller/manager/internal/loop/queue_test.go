package loop_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

func newQueue(t *testing.T) *loop.Queue[string] {
	t.Helper()
	settings, err := config.Open("")
	testenv.Require(t, err)
	return loop.NewQueue[string](t.Context(), loop.Env{Config: settings, Log: slog.New(slog.DiscardHandler)}, "test")
}

// work runs one worker until it has had the key "last", or a hundred others. It returns the keys in order.
func work(t *testing.T, q *loop.Queue[string], pass func(), handle func(key string)) string {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var order []string
	q.RunWithResync(ctx, 1, func(_ context.Context, key string) (time.Time, error) {
		order = append(order, key)
		if key == "last" || len(order) > 100 {
			stop()
		}
		handle(key)
		return time.Time{}, nil
	}, nil, pass)
	return strings.Join(order, " ")
}

func TestChangesComeBeforeAResync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, first := newQueue(t), true
		order := work(t, q, func() {
			q.Add("x")
			q.AddBehind("a", "b", "x", "c", "last")
			q.Add("c")
			q.Add("y")
		}, func(key string) {
			if first { // It changes while it is being handled, and then a resync comes.
				first = false
				q.Add(key)
				q.AddBehind(key)
			}
		})
		if order != "x c y x a b last" {
			t.Errorf("the order is %s", order)
		}
	})
}

func TestAResyncEndsThoughChangesNeverDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t)
		order := work(t, q, func() {
			q.Add("x")
			q.AddBehind("a", "last")
		}, func(string) { q.Add("x") })
		if order != "x x x x a x x x x last" {
			t.Errorf("the order is %s", order)
		}
	})
}

func TestAStandbyKeepsNoKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t)
		q.Add("gone")
		q.AddBehind("also-gone")
		if order := work(t, q, func() { q.AddBehind("last") }, func(string) {}); order != "last" {
			t.Errorf("the order is %s", order)
		}
	})
}
