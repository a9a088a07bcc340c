package main

import (
	"archive/tar"
	"io"
	"io/fs"
	"os"
	"time"
)

// fixedTime stands for the time of the build, so that the same sources give the same bytes.
var fixedTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// writeTar archives a directory. Everything in it belongs to root and is readable by all, whoever made it with whatever umask.
func writeTar(w io.Writer, dir string) error {
	archive, files := tar.NewWriter(w), os.DirFS(dir)
	err := fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		if entry.IsDir() {
			return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: path + "/", Mode: 0o755, ModTime: fixedTime})
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		header := &tar.Header{Name: path, Size: info.Size(), Mode: 0o644, ModTime: fixedTime}
		if isExecutable := info.Mode()&0o100 != 0; isExecutable {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		file, err := files.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(archive, file)
		return err
	})
	if err != nil {
		return err
	}
	return archive.Close()
}
