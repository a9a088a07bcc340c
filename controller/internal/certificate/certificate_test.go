package certificate

import (
	"bytes"
	"crypto/x509"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const host = "webhook.nodefit.svc"

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// advance also checks that its input is left alone, and that a second look changes nothing.
func advance(t *testing.T, s Secret, host string, now time.Time) (Secret, time.Time) {
	t.Helper()
	before := maps.Clone(s)
	after, again, err := s.Advance(host, now)
	if err != nil || !again.After(now) || !cmp.Equal(before, s) {
		t.Fatalf("at %v: again at %v, error %v, input changed by %s", now, again, err, cmp.Diff(before, s))
	}
	if second, _, err := after.Advance(host, now); err != nil || !cmp.Equal(after, second) {
		t.Fatalf("at %v, a second look changes the Secret (error: %v)", now, err)
	}
	return after, again
}

// verify is a handshake between a server and a client that may have different versions of the Secret.
func verify(server, client Secret, host string, now time.Time) error {
	pair, err := server.Serving(host, now)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(client.Trust())
	_, err = pair.Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots, CurrentTime: now})
	return err
}

func TestANewCertificateIsGoodForItsHostOnASlowClock(t *testing.T) {
	for _, host := range []string{host, "127.0.0.1", "::1"} {
		s, _ := advance(t, nil, host, epoch)
		if err := verify(s, s, host, epoch.Add(-clockSkew)); err != nil {
			t.Errorf("%s: %v", host, err)
		}
	}
}

func TestEitherSideMayBeAStepBehindForTenYears(t *testing.T) {
	s, now := advance(t, nil, host, epoch)
	served := map[string]bool{}
	for now.Before(epoch.AddDate(10, 0, 0)) {
		after, again := advance(t, s, host, now)
		for i, pair := range [][2]Secret{{s, s}, {s, after}, {after, s}, {after, after}} {
			if err := verify(pair[0], pair[1], host, now); err != nil {
				t.Fatalf("at %v, pair %d: %v", now, i, err)
			}
		}
		if n := bytes.Count(after.Trust(), []byte("BEGIN")); n > 2 {
			t.Fatalf("at %v, %d authorities are trusted", now, n)
		}
		if after[next.key] != nil && again.Sub(now) != trustBeforeServing {
			t.Fatalf("a successor is trusted for %v before it is served", again.Sub(now))
		}
		s, now, served[string(after[serving.key])] = after, again, true
	}
	if len(served) < 10 {
		t.Errorf("only %d keys were served", len(served))
	}
}

func TestWhatCannotBeServedIsNamedAndReplaced(t *testing.T) {
	good, _ := advance(t, nil, host, epoch)
	with := func(key string, value []byte) Secret {
		s := maps.Clone(good)
		s[key] = value
		return s
	}
	foreign, _ := advance(t, nil, "another.svc", epoch)
	expired, _ := advance(t, nil, host, epoch.Add(-lifetime))
	early, _ := advance(t, nil, host, epoch.Add(lifetime))
	for name, c := range map[string]struct {
		secret Secret
		fault  string
	}{
		"empty":           {Secret{}, "tls.crt and tls.key"},
		"cut short":       {with(serving.certificate, good[serving.certificate][:100]), "tls.crt and tls.key"},
		"another's key":   {with(serving.key, foreign[serving.key]), "does not match"},
		"another host":    {foreign, "not " + host},
		"expired":         {expired, "tls.crt expired at 2026-01-01"},
		"from the future": {early, ""},
		"no authority":    {with(trustKey, []byte("junk")), ""},
		"bad successor":   {with(next.certificate, []byte("junk")), ""},
	} {
		if _, err := c.secret.Serving(host, epoch); c.fault != "" && (err == nil || !strings.Contains(err.Error(), c.fault)) {
			t.Errorf("%s: got %v, want %q", name, err, c.fault)
		}
		mended, _ := advance(t, c.secret, host, epoch)
		if err := verify(mended, mended, host, epoch); err != nil || len(mended) != len(good) {
			t.Errorf("%s: mended to %d keys, with the error %v", name, len(mended), err)
		}
	}
}

func TestASuccessorStandsInEarlyForADamagedCertificate(t *testing.T) {
	s, now := advance(t, nil, host, epoch)
	s, _ = advance(t, s, host, now)
	delete(s, serving.key)
	mended, _ := advance(t, s, host, now)
	if err := verify(mended, s, host, now); err != nil {
		t.Error(err)
	}
}
