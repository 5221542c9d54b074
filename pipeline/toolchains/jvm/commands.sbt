// `minePrsDownload` writes the module graph and downloads all that tests need. `minePrsServe` answers each line of
// descriptor 3 (a folder, a tab and its classes, for each module) by running those tests, with a status on descriptor 4.
// A version range stands for what `pins.tsv` says; what each stood for is written to `floating.tsv`.
allDependencies := {
  val listed = file(sys.props("user.home")) / "pins.tsv"
  val pins = (if (listed.isFile) IO.readLines(listed) else Nil).map(_.split("\t")).map(it => it(0) -> it(1)).toMap
  allDependencies.value.map(it => pins.get(s"${it.organization}:${it.name}:${it.revision}").fold(it)(it.withRevision))
}

Global / commands ++= {
  def onTheJvm(state: State): Seq[(ProjectRef, ResolvedProject)] =
    Project.extract(state).structure.allProjectPairs.map(_.swap).filterNot { case (_, project) =>
      project.autoPlugins.exists(plugin => plugin.label.endsWith("ScalaJSPlugin") || plugin.label.endsWith("ScalaNativePlugin"))
    }

  def succeeds(task: => Any): Boolean =
    try { task; true }
    catch {
      case failure: Incomplete =>
        val causes = Incomplete.allExceptions(failure)
        causes.nonEmpty && causes.forall(_.isInstanceOf[TestsFailedException])
    }

  val download = Command.command("minePrsDownload") { state =>
    val build = Project.extract(state)
    val top = file(sys.props("minePrs.top")).getCanonicalFile.toPath
    def folder(it: File): String = top.relativize(it.getCanonicalFile.toPath).toString
    val projects = onTheJvm(state)
    for ((ref, project) <- projects) {
      val keys = Seq(Compile, Test).flatMap(it => Seq(ref / it / unmanagedSourceDirectories, ref / it / unmanagedResourceDirectories))
      val sources = (project.base / "src") +: keys.flatMap(key => build.getOpt(key).getOrElse(Nil))
      val needs = project.dependencies.flatMap(it => projects.toMap.get(it.project)).map(_.base)
      val lines = sources.map(it => "source\t" + folder(it)) ++ needs.map(it => "needs\t" + folder(it))
      IO.append(file(sys.props("minePrs.graph")), lines.map(folder(project.base) + "\t" + _ + "\n").mkString)
    }
    for ((ref, _) <- projects) succeeds(build.runTask(ref / Test / compile, state))
    for {
      (ref, _) <- projects
      wanted <- build.get(ref / libraryDependencies) if wanted.revision.matches("[\\[\\](].*|.*\\+|latest\\..*")
      found <- build.runTask(ref / update, state)._2.allModules
      if found.organization == wanted.organization && found.name.matches(s"\\Q${wanted.name}\\E(_[\\d.]+)?")
    } IO.append(
      file(sys.props("user.home")) / "floating.tsv",
      s"${wanted.organization}:${wanted.name}:${wanted.revision}\t${found.revision}\n"
    )
    state
  }

  val serve = Command.command("minePrsServe") { state =>
    val build = Project.extract(state)
    val answers = new java.io.PrintStream(new java.io.FileOutputStream("/dev/fd/4"), true)
    for (line <- scala.io.Source.fromFile("/dev/fd/3", "UTF-8").getLines()) {
      val wanted = line.split("\t", -1).grouped(2).map(it => file(it(0)).getCanonicalFile -> it(1)).toMap
      val results = for {
        (ref, project) <- onTheJvm(state)
        classes <- wanted.get(project.base.getCanonicalFile)
      } yield succeeds {
        if (classes.isEmpty) build.runTask(ref / Test / test, state)
        else build.runInputTask(ref / Test / testOnly, " " + classes, state)
      }
      System.out.flush()
      answers.println(if (results.forall(identity)) 0 else 1)
    }
    state
  }

  Seq(download, serve)
}
