"""The seconds of a clip around one of its frames, for zoom to play."""

from fastapi import APIRouter, HTTPException, Response

from alkit.labeling.media.source import Folder
from alkit.labeling.web.common import IdInPath, InSession, slow
from alkit.sources.clip_files import clip_at
from alkit.sources.containers import Damaged
from alkit.sources.frame_names import split_frame
from alkit.sources.reading import problem_in

router = APIRouter()


@router.get("/clip/{image}")
@slow
def clip(session: InSession, image: IdInPath, of: str | None = None) -> Response:
    """A WebM file, whatever the clip's codec. Its header X-Frame-At has the seconds from its start to the frame."""
    with session.project.read() as db:
        files, source = db.files_of(image), Folder(session.project.path, db.settings.root)
        frames = {path: frame for path in files if (frame := split_frame(path))}
        if not frames or of not in (None, session.identity(db)):
            raise HTTPException(404, "No such frame of a video.")
    for path, (file, time) in frames.items():
        if source.has(path, files[path]):
            try:
                content, frame_at = clip_at(source.root, file).excerpt(time)
            except (Damaged, OSError) as error:
                raise HTTPException(404, f"{file}: {problem_in(error)}.") from error
            return Response(content, media_type="video/webm", headers={"X-Frame-At": str(frame_at)})
    session.worker.scan_soon()
    raise HTTPException(404, "Its file has been moved or changed.")
