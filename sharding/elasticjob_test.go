package sharding

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// leastHash is a name whose Java hash code is the least int32.
const leastHash = "polygenelubricants"

func TestJavaHash(t *testing.T) {
	for s, want := range map[string]int32{
		"":        0,
		"hello":   99162322,
		"中文":      0x4E2D*31 + 0x6587,
		"a😀":      ('a'*31+0xD83D)*31 + 0xDE00,
		leastHash: math.MinInt32,
	} {
		require.Equal(t, want, javaHash(s), s)
	}
}

func TestElasticJobStrategies(t *testing.T) {
	// In order of Name then ID. Weights must make no difference.
	nodes := []Node{{ID: "c", Name: "1", Weight: 9}, {ID: "a", Name: "2"}, {ID: "b", Name: "2"}}
	for _, tt := range []struct{ strategy, job, want string }{
		{AvgAllocation, "0", "ca"},
		{AvgAllocation, "0", "ccaabbca"},
		{AvgAllocation, "0", "cccaaabbb"},
		{AvgAllocation, "1", "cccaaabbbc"},
		{Odevity, "1", "ca"}, // hash 49
		{Odevity, "0", "ba"}, // hash 48
		{Odevity, "0", "bbaaccba"},
		{Odevity, "settle", "ca"}, // hash -905768629
		{Odevity, leastHash, "ba"},
		{RoundRobin, "0", "ca"},
		{RoundRobin, "1", "ab"},
		{RoundRobin, "2", "bbccaabc"},
		{RoundRobin, "settle", "abc"},
		{RoundRobin, leastHash, "bca"},
	} {
		t.Run(tt.strategy+"/"+tt.job+"/"+tt.want, func(t *testing.T) {
			want := strings.Split(tt.want, "")
			strategy, _ := Named(tt.strategy)
			job := Job{Name: tt.job, Shards: len(want), Strategy: strategy}
			require.Equal(t, want, strategy.Assign(job, nodes, nil))
			require.Equal(t, make([]string, len(want)), strategy.Assign(job, nil, nil))

			plan, err := Assign([]Node{nodes[2], nodes[0], nodes[1]}, []Job{job}, Plan{tt.job: {"b", "b"}})
			require.NoError(t, err)
			require.Equal(t, want, plan[tt.job])
		})
	}
}

func TestNamed(t *testing.T) {
	for name, want := range map[string]Strategy{
		"": nil, "sticky": nil, "STICKY": nil,
		"avg_allocation": avgAllocation, "Odevity": odevity, "ROUND_ROBIN": roundRobin,
	} {
		got, ok := Named(name)
		require.True(t, ok, name)
		require.Equal(t, want, got, name)
	}
	got, ok := Named("round-robin")
	require.False(t, ok)
	require.Nil(t, got)
}
