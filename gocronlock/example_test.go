package gocronlock_test

import (
	"context"
	"fmt"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/gocronlock"
	_ "github.com/interlock-go/interlock/memory"
)

func Example() {
	locker, _ := interlock.Open(context.Background(), "memory://cron")
	defer locker.Close()
	done := make(chan struct{})

	hourly, _ := gocronlock.NewLocker(locker, time.Hour)
	scheduler, _ := gocron.NewScheduler(gocron.WithDistributedLocker(hourly))
	defer func() { _ = scheduler.Shutdown() }()

	job, _ := scheduler.NewJob(gocron.CronJob("0 * * * *", false), gocron.NewTask(func() {
		fmt.Println("sending the report")
		close(done)
	}), gocron.WithName("report"))
	scheduler.Start()
	_ = job.RunNow()
	<-done
	// Output: sending the report
}
